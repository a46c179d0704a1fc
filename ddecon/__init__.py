"""Remove hidden confounding from omics matrices. Names load on first use, so importing is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ddecon.errors import InputError, RunError

if TYPE_CHECKING:
    from ddecon.factors.adjust import adjust
    from ddecon.factors.fit import fit
    from ddecon.io.ingest import ingest
    from ddecon.io.read import read

__version__ = "0.1.0"
__all__ = ["InputError", "RunError", "adjust", "fit", "ingest", "read"]

_HOMES = {
    "adjust": "factors.adjust",
    "fit": "factors.fit",
    "ingest": "io.ingest",
    "read": "io.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ddecon' has no attribute {name!r}")
    return getattr(import_module(f"ddecon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
