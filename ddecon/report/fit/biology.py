"""The answer to "Did it remove my biology?", from the two effects of the features that differ at all."""

from collections.abc import Iterator

import numpy as np

from ddecon.report.fit import factors
from ddecon.report.fit.evidence import Evidence
from ddecon.report.fit.terms import TermTests
from ddecon.report.words import counted, joined, percent

#: Effects that keep this share of their size are taken as intact.
_INTACT = 0.8
#: Fewer hits than this do not tell what is typical.
_FEWEST_HITS = 5


def answer(evidence: Evidence, term: TermTests) -> Iterator[str]:
    """Whether the results lost any of one term's total effect, to which factors, and how to get it back."""
    total, direct = term.hits("total"), term.hits("direct")
    if total.sum() < _FEWEST_HITS:
        yield f"No sign of it: the total effect, which keeps all of the response, has {counted(total.sum(), 'hit')}."
        return
    size = float(np.median(term["beta_direct"][total] / term["beta_total"][total]))
    hits, shared = f"{total.sum():,} hits of the total effect", int(np.sum(total & direct))
    if term.effect == "total":
        yield "No. The results give the total effect, which includes what runs through the factors."
        yield f"Under the direct effect, its hits would typically keep {percent(size)} of their size, and"
        yield f"{shared:,} of the {total.sum():,} would remain hits."
        return
    carriers = factors.carriers(evidence, term)
    batch = factors.removed_a_batch(evidence, term)
    if size >= _INTACT:
        yield "No."
    else:
        yield "Probably not: it removed a batch." if batch else "Only if the factors are part of the response."
    yield f"In the results, the {hits} typically keep {percent(size)} of their size, and {shared:,} remain hits."
    if size >= _INTACT:
        if shared < _INTACT * total.sum() and direct.sum() < total.sum():
            yield "The others are lost to wider errors, not to smaller effects: --effect total has them."
        return
    for name, share in carriers.items():
        tracked = factors.tracked(evidence, name)
        tracks = f", and tracks {joined(tracked)}" if tracked else ""
        yield f"{name} carries {percent(share)} of the total effect{tracks}."
    if not batch:
        yield (
            "Look at the factors' top features, below. If they are the biology that you expect, keep such a factor "
            "with --keep-factors, or all of them with --effect total. If they are not, the loss was confounding."
        )
