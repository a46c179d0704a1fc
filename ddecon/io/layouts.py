"""The tables that known programs write, and the column names that mean the same in any table."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Layout(NamedTuple):
    """One program's table. Each field lists alternatives, best first."""

    name: str
    features: tuple[str, ...]
    """The column of feature IDs."""
    values: tuple[str, ...]
    """The column of values. With `*` for a sample's ID, it is a pattern that fits one column for each sample."""
    samples: tuple[str, ...] = ()
    """The column of sample IDs, if the table is long."""
    flags: tuple[str, ...] = ()
    """Columns that mark decoys and contaminants."""
    prefixes: tuple[str, ...] = ()
    """How the IDs of decoys and contaminants start."""
    files: str | None = None
    """Where a folder holds such files."""


STRANDS = ("unstranded", "stranded_first", "stranded_second")
LAYOUTS = [
    # Long tables.
    Layout("Olink", ("OlinkID", "Assay"), ("NPX",), ("SampleID",)),
    Layout(
        "Spectronaut",
        ("PG.ProteinGroups", "PG.ProteinAccessions"),
        ("PG.Quantity",),
        ("R.FileName", "R.Label"),
        flags=("EG.IsDecoy",),
    ),
    Layout("DIA-NN", ("Protein.Group",), ("PG.MaxLFQ", "PG.Normalised"), ("Run", "File.Name"), flags=("Decoy",)),
    Layout("MSstats", ("Protein",), ("LogIntensities",), ("originalRUN",)),
    # One file for each sample.
    Layout("kallisto", ("target_id",), ("est_counts",), files="*/abundance.tsv*"),
    Layout("Salmon", ("Name",), ("NumReads",), files="*/quant.sf*"),
    Layout("RSEM", ("transcript_id", "gene_id"), ("expected_count",), files="**/*genes.results*"),
    Layout("STAR", ("gene_id",), STRANDS, files="**/*ReadsPerGene.out.tab*"),
    Layout("GDC STAR", ("gene_id",), STRANDS, files="**/*star_gene_counts.tsv*"),
    Layout("GDC miRNA", ("miRNA_ID",), ("read_count",), files="**/*mirnas.quantification.txt*"),
    Layout("StringTie", ("Gene ID",), ("TPM",)),
    Layout("Cufflinks", ("tracking_id",), ("FPKM", "*_FPKM")),
    Layout("GEO sample", ("ID_REF",), ("VALUE",)),
    # Several columns for each sample.
    Layout(
        "MaxQuant",
        ("Protein IDs", "Majority protein IDs", "Sequence"),
        (
            "LFQ intensity *",
            "Reporter intensity corrected * *",
            "Reporter intensity corrected *",
            "Ratio H/L normalized *",
            "Intensity *",
            "iBAQ *",
        ),
        flags=("Reverse", "Decoy", "Potential contaminant", "Contaminant"),
    ),
    Layout(
        "FragPipe",
        ("Modified Sequence", "Peptide Sequence", "Protein"),
        ("* MaxLFQ Intensity", "* Razor Intensity", "* Intensity"),
        prefixes=("contam_", "rev_"),
    ),
    Layout("Spectronaut", ("PG.ProteinGroups", "PG.ProteinAccessions"), ("[#] *.PG.Quantity", "*.PG.Quantity")),
    Layout(
        "Proteome Discoverer", ("Accession",), ("Abundances (Normalized): *", "Abundance: *"), flags=("Contaminant",)
    ),
    Layout("GenomeStudio", ("PROBE_ID", "ProbeID", "TargetID", "ID_REF"), ("*.AVG_Beta", "*.AVG_Signal")),
    Layout("DIA-NN", ("Precursor.Id",), ("*",)),
]

#: Rows that count unassigned reads (htseq-count, STAR) or weigh the samples (PCL).
NOT_FEATURES = [
    *("__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"),
    *("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"),
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "EWEIGHT", "EORDER"),
]

_PUNCTUATION = re.compile(r"[\W_]+")
# These are matched against a name in lower case, without spaces or punctuation.
_ANNOTATION = re.compile(
    r"(gene|transcript|chrom)?(chr|chrom|chromosome(name)?|(start|end|stop)(position)?|strand)|seqnames?|pos|position"
    r"|mapinfo|width|copies|.*gccontent|gc|(eff|effective|gene|transcript|protein|sequence|exon)?length"
    r"|entrez(gene)?(id)?|ncbigeneid|(gene|transcript|probe|protein)(id|name|symbol|type)s?|(pg)?genes?|symbol"
    r"|.*description|notes?|gweight|gorder|unnamed\d+|(row|average)?(mz|rt|retentiontime)(min)?"
    r"|n(proteotypic)?sequences|proteotypic|precursorcharge|numberpsm|maxpepprob|referenceintensity"
    r"|basemean|log2?(fc|foldchange)|foldchange|lfcse|stat|aveexpr|logcpm|padj|adjpval|fdr|[pq]value"
    r"|mean|average|total|sum"
)
_DETECTION = re.compile(r"detection(p(val(ue)?)?|score)?\d*$|^detection|detp(val)?$|.pval(ue)?$|abscall")
_FEATURE = re.compile(
    r"(gene|feature|probe(set)?|transcript|cpg|protein|peptide|assay|analyte|metabolite|compound|variable|marker"
    r"|mirna|otu|taxon)s?(ids?|names?|symbols?)?|symbol|idref"
)
_SAMPLE = re.compile(r"(sample|run|file|subject|patient|participant|donor|individual|animal|mouse)s?(id|name)?")
_COVARIATE = re.compile(r"class|group|label|condition|diagnosis|treatment|phenotype|batch|plate|age|sex|gender")
#: Words that say what a column measures.
MEASURE = re.compile(
    r"(?<![a-z])((un)?methylated|counts?|reads|[tc]pm|[fr]pkm|intensity|area|abundance|ratio|beta|signal"
    r"|norm(ali[sz]ed)?|raw|log2?|lfq|ibaq|unique|total|stderr|sd)(?![a-z])",
    re.IGNORECASE,
)
#: Words that say that a column summarises or compares samples.
STATISTIC = re.compile(
    r"(?<![a-z])(mean|average|avg|median|std?_?dev|log2?.?fc|fold.?change|padj|fdr|[pq].?value)(?![a-z])",
    re.IGNORECASE,
)


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("", name.lower())


def is_annotation(name: str) -> bool:
    """Whether a column describes the features even where it holds numbers."""
    return bool(_ANNOTATION.fullmatch(_plain(name)))


def is_detection(name: str) -> bool:
    """Whether a column holds one sample's detection p-values or calls."""
    return bool(_DETECTION.search(_plain(name)))


def names_features(name: str) -> bool:
    return bool(_FEATURE.fullmatch(_plain(name)))


def names_samples(name: str) -> bool:
    return bool(_SAMPLE.fullmatch(_plain(name)))


def names_ids(name: str) -> bool:
    """Whether a column holds IDs of either kind."""
    return _plain(name) in ("id", "name") or names_features(name) or names_samples(name)


def is_covariate(name: str) -> bool:
    """Whether a column describes the samples, where these are the rows."""
    return bool(_COVARIATE.fullmatch(_plain(name)))


def matching(pattern: str, names: Sequence[str]) -> dict[int, str]:
    """The columns that fit a name or a pattern, each with its text from the first `*` to the last.

    `*` stands for any text and `#` for a number. Unless some names fit exactly, case and punctuation do not count:
    R turns spaces into dots.
    """
    if "*" not in pattern:
        exact = {column: name for column, name in enumerate(names) if name == pattern}
        return exact or {column: name for column, name in enumerate(names) if _plain(name) == _plain(pattern)}
    wildcards = {"*": "(.+)", "#": r"(?:\d+|#)"}
    strict = "".join(wildcards.get(letter, re.escape(letter)) for letter in pattern)
    loose = "".join(wildcards.get(letter, letter if letter.isalnum() else r"[\W_]") for letter in pattern)
    for expression in re.compile(strict), re.compile(loose, re.IGNORECASE):
        matches = [(column, match) for column, match in enumerate(map(expression.fullmatch, names)) if match]
        if matches:
            return {column: match.string[match.start(1) : match.end(expression.groups)] for column, match in matches}
    return {}


def first_of(alternatives: Sequence[str], names: Sequence[str]) -> int | None:
    """The column of the first alternative that a header has."""
    return next((column for name in alternatives for column in matching(name, names)), None)


def recognise(names: Sequence[str]) -> Layout | None:
    """The first known layout whose columns a header has."""
    start = names[:100]
    for layout in LAYOUTS:
        if first_of(layout.features, start) is None or first_of(layout.values, names) is None:
            continue
        if not layout.samples or first_of(layout.samples, start) is not None:
            return layout
    return None
