"""One call that reopens whatever a command saved."""

from typing import Any

from ddecon.factors.stored import checked_fit
from ddecon.io import store
from ddecon.io.paths import Location, locate


def open_result(path: Location) -> Any:
    """Reopen what a command saved.

    Parameters
    ----------
    path : path or URL
        An output folder, or a fit.zarr.

    Returns
    -------
    Dataset, DataFrame or PathwayResults
        For `ddecon fit` and `ddecon scan`, what those functions return. For `dsep`, `sembap` and `sem`, an object with
        `dag`, `edits`, `bowfree`, `tests`, `bap`, `model` and `unadjusted`.

    Examples
    --------
    >>> import subprocess, sys, ddecon
    >>> def command(words):
    ...     subprocess.run([sys.executable, "-m", "ddecon", *words.split()], check=True, capture_output=True)
    >>> _ = open("y.csv", "w").write("id,a,b,c,d,e,f\\nA,1.5,2.1,3.3,4.2,5.9,6.4\\nB,1.1,2.6,2.9,4.4,5.2,6.8\\n")
    >>> _ = open("graph.csv", "w").write("source,target\\nA,B\\n")
    >>> command("sem y.csv --graph graph.csv --out model --no-report")
    >>> ddecon.open_result("model").model.edges[["source", "target", "beta"]].round(2)
      source target  beta
    0      A      B  0.97
    """
    filesystem, inner = locate(path)
    if any(filesystem.exists(f"{inner}/saved/{name}.json") for name in ("pathway", "scan")):
        from ddecon.workflow.pathway_files import open_pathway, open_scan

        return open_scan(path) if filesystem.exists(f"{inner}/saved/scan.json") else open_pathway(path)
    result = store.open_result(path)
    return checked_fit(result) if "loadings" in result else result
