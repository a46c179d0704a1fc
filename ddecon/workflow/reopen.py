"""One call that reopens whatever a command saved."""

from typing import Any

from ddecon.io import store
from ddecon.io.paths import Location, locate


def open_result(path: Location) -> Any:
    """Reopen an output folder, or a fit.zarr.

    Returns:
        For `ddecon fit`, the Dataset that `fit` returns. For `dsep`, `sembap` and `sem`, an object with
        `dag`, `edits`, `bowfree`, `tests`, `bap`, `model` and `unadjusted`.
    """
    filesystem, inner = locate(path)
    if filesystem.exists(f"{inner}/saved/pathway.json"):
        from ddecon.workflow.pathway_files import open_pathway

        return open_pathway(path)
    return store.open_result(path)
