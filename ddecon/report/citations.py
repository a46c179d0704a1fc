"""The works that a methods paragraph may cite, by the words that cite them."""

from collections.abc import Iterable, Mapping
from typing import Any

from ddecon.report.words import joined

WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. J R Stat Soc B 57, 289–300.",
    "Brown 1975": "Brown MB (1975). A method for combining non-independent, one-sided tests of significance. "
    "Biometrics 31, 987–992.",
    "Buja and Eyuboglu 1992": "Buja A, Eyuboglu N (1992). Remarks on parallel analysis. Multivar Behav Res "
    "27, 509–540.",
    "Dobriban and Owen 2019": "Dobriban E, Owen AB (2019). Deterministic parallel analysis: an improved "
    "method for selecting factors and principal components. J R Stat Soc B 81, 163–183.",
    "Drton et al. 2009": "Drton M, Eichler M, Richardson TS (2009). Computing maximum likelihood estimates "
    "in recursive linear models with correlated errors. J Mach Learn Res 10, 2329–2348.",
    "Hu and Bentler 1999": "Hu L, Bentler PM (1999). Cutoff criteria for fit indexes in covariance structure "
    "analysis: conventional criteria versus new alternatives. Struct Equ Modeling 6, 1–55.",
    "Law et al. 2014": "Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock linear model "
    "analysis tools for RNA-seq read counts. Genome Biol 15, R29.",
    "Leek 2011": "Leek JT (2011). Asymptotic conditional singular value decomposition for high-dimensional "
    "genomic data. Biometrics 67, 344–352.",
    "MacKinnon and White 1985": "MacKinnon JG, White H (1985). Some heteroskedasticity-consistent covariance "
    "matrix estimators with improved finite sample properties. J Econom 29, 305–325.",
    "Onatski 2010": "Onatski A (2010). Determining the number of factors from empirical distribution of "
    "eigenvalues. Rev Econ Stat 92, 1004–1016.",
    "Ritchie et al. 2006": "Ritchie ME, Diyagama D, Neilson J, van Laar R, Dobrovic A, Holloway A, Smyth GK "
    "(2006). Empirical array quality weights in the analysis of microarray data. BMC Bioinformatics 7, 261.",
    "Robinson and Oshlack 2010": "Robinson MD, Oshlack A (2010). A scaling normalization method for "
    "differential expression analysis of RNA-seq data. Genome Biol 11, R25.",
    "Schäfer and Strimmer 2005": "Schäfer J, Strimmer K (2005). A shrinkage approach to large-scale "
    "covariance matrix estimation and implications for functional genomics. Stat Appl Genet Mol Biol 4, 32.",
    "Shipley 2000": "Shipley B (2000). A new inferential test for path models based on directed acyclic "
    "graphs. Struct Equ Modeling 7, 206–218.",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Stat Appl Genet Mol Biol 3, 3.",
    "Wu and Smyth 2012": "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene "
    "correlation. Nucleic Acids Res 40, e133.",
}

_TRANSFORMS = {
    "log2": "Values were transformed as log2(x + 1).",
    "logcpm": "Counts were turned into log2 counts per million after TMM normalisation (Robinson and Oshlack 2010).",
    "logit": "Proportions were logit-transformed.",
    "rank-normal": "Each feature was rank-transformed to a normal distribution.",
}
_LIBRARIES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "dask": "Dask"}


def transform_sentence(attrs: Mapping[Any, Any]) -> str:
    """How the values were brought to the scale of the analysis. Empty where they were taken as they came."""
    zeros = " Zeros were taken as missing." if attrs.get("transform_zeros") == "missing" else ""
    return _TRANSFORMS.get(attrs.get("transform", ""), "") + zeros


def paragraph(sentences: Iterable[str], versions: Mapping[str, str], works: Mapping[str, str]) -> tuple[str, list[str]]:
    """A methods paragraph that ends with the software, and the works that it cites, of `WORKS` and a method's own."""
    libraries = joined(f"{name} {versions[key]}" for key, name in _LIBRARIES.items() if key in versions)
    software = f"ddecon {versions['ddecon']}" + (f" ({libraries})" if libraries else "")
    text = " ".join([*filter(None, sentences), f"The analysis was run with {software}."])
    return text, sorted(work for words, work in {**WORKS, **works}.items() if words in text)
