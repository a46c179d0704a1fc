"""The layering of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ddecon

PACKAGE = Path(ddecon.__file__).parent
LAYERS = [
    "__main__",
    "cli",
    "study",
    "workflow",
    "sklearn",
    "plot",
    "report",
    "cluster",
    "simulate",
    "network",
    "factors",
    "prepare",
    "io",
    "engine",
    "kernels",
    "options",
    "errors",
    "arrays",
]
FORBIDDEN = {
    "options": {"numpy", "dask", "distributed", "xarray", "zarr", "pandas", "pydantic", "typer"},
    "kernels": {"dask", "distributed", "xarray", "zarr", "pandas"},
    "engine": {"xarray", "zarr", "pandas"},
    **{layer: {"dask", "distributed", "zarr", "numba"} for layer in ("prepare", "factors", "network", "report")},
}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_flow_down():
    wrong = []
    for path in MODULES:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = {*LAYERS[LAYERS.index(layer) :], "__version__"}
        for first, *rest in imports(path):
            if first in FORBIDDEN.get(layer, ()) or (first == "ddecon" and rest and rest[0] not in allowed):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {'.'.join([first, *rest])}")
    assert not wrong


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import ddecon.cli.app", {"numpy", "dask", "rich"}),
        ("import ddecon.workflow.apply", {"formulaic", "ddecon.factors.fit", "ddecon.report.fit"}),
        ("import ddecon.io.export", {"formulaic", "ddecon.io.inputs"}),
        (
            "import ddecon; ddecon.fit(ddecon.simulate_cohort(), 'x', n_factors=2)",
            {"distributed", "numba", "matplotlib", "scipy.stats", "networkx"},
        ),
    ],
)
def test_start_up_loads_only_what_it_needs(code, unwanted):
    words = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    assert not unwanted & set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())


def test_public_names_load_and_are_documented():
    manual = (Path(__file__).parents[1] / "docs/reference.md").read_text()
    for name in ddecon.__all__:
        assert getattr(ddecon, name).__doc__
        assert f"`{name}" in manual
