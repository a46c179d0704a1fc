"""What a reader is told besides the path, and the choices that all formats make alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ddecon.errors import InputError
from ddecon.io.samples import SampleTable, likely_renaming

#: Columns that describe a feature even where they hold numbers.
_ANNOTATION = re.compile(
    r"#?(chr|chrom|chromosome|seqnames?|(chrom|gene)?(start|end|stop)|pos|position|mapinfo|strand|width"
    r"|(effective|gene|transcript)?length|entrez(gene)?(id)?|(gene|transcript|probe)(id|name|symbol)"
    r"|symbol|description|gc(content)?)"
)


@dataclass(frozen=True)
class Options:
    """See `ddecon.read` for the meaning of each."""

    samples: SampleTable | None = None
    samples_in: str | None = None
    decimal: str | None = None
    layer: str | None = None
    scratch: str | None = None


def is_annotation(name: str) -> bool:
    """Whether a column's name is that of a common feature annotation."""
    return bool(_ANNOTATION.fullmatch(re.sub(r"[ _.-]", "", name.lower())))


def samples_are_rows(
    name: str, columns: Sequence[str], rows: Sequence[str], options: Options, *, complete: bool = True
) -> bool:
    """Settle a table's orientation by the sample table's IDs. Unless `complete`, `rows` are the first few."""
    if options.samples_in or not options.samples or options.samples.classes:
        return options.samples_in == "rows"
    table = options.samples
    across, down = table.matches(columns), table.matches(rows)
    if not across and not down:
        # Matching will stop on the side whose IDs look misspelt. Or the table lists only rows further down.
        ids = table.best_ids(columns)
        if likely_renaming(ids, columns[1:]):
            return False
        return bool(likely_renaming(table.best_ids(rows), rows)) or (not complete and len(columns) > len(ids))
    shares = across / max(len(columns) - 1, 1), down / max(len(rows), 1)
    if min(shares) > 0.5 and max(shares) < 1.25 * min(shares) and shares[0] < 1:
        raise InputError(
            f"The sample table's IDs match both the rows and the columns of {name}. Say which are the "
            "samples with `ddecon ingest --samples-in rows` or `--samples-in columns`."
        )
    return shares[1] > shares[0] and (down >= across or not complete)
