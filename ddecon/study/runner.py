"""Runs a study's settings as task graphs, and keeps what has finished so that a stopped study resumes."""

import json
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ddecon.engine.context import quietly
from ddecon.engine.progress import progress, showing
from ddecon.engine.resources import resources
from ddecon.engine.tasks import run_tasks
from ddecon.errors import InputError
from ddecon.io.guard import check_parents, read_json
from ddecon.io.paths import locate
from ddecon.io.write import write_text

Setting = Mapping[str, Any]
Rows = list[dict[str, Any]]

_FORMAT = 1
#: Each graph is sized to take about this long, which is what a stop can lose.
_ROUND_SECONDS = 15.0


def run_study(
    name: str,
    function: Callable[..., Rows],
    settings: Sequence[Setting],
    folder: str | Path,
    *shared: Any,
    identity: Any = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """The rows of `function(*shared, **setting)` for every setting, each after its setting's columns.

    Settings and rows hold only what JSON can. Finished settings are kept under `folder` and never run again,
    so a later call may also add settings. `identity` is whatever else the rows depend on, such as the seed:
    a folder that holds another's rows is refused, unless `overwrite`, which always starts afresh.
    """
    parts = _claim(Path(folder), {"format": _FORMAT, "study": name, "identity": identity}, overwrite)
    done = {key: rows for part in parts.glob("*.json") for key, rows in json.loads(part.read_text()).items()}
    waiting = [setting for setting in settings if _key(setting) not in done]
    size = slots = resources().slots
    with progress(f"{name} study", len(waiting)) as advance, showing(None), quietly():
        while waiting:
            batch, waiting, start = waiting[:size], waiting[size:], time.monotonic()
            results = run_tasks(name, _evaluate, [(setting,) for setting in batch], function, shared)
            finished = dict(zip(map(_key, batch), results, strict=True))
            _save(parts / f"{uuid.uuid4().hex}.json", finished)
            done |= finished
            for _ in batch:
                advance()
            in_a_round = int(size * _ROUND_SECONDS / (time.monotonic() - start))
            size = max(slots, min(2 * size, in_a_round))
    return pd.DataFrame([{**setting, **row} for setting in settings for row in done[_key(setting)]])


def _evaluate(setting: Setting, function: Callable[..., Rows], shared: tuple[Any, ...]) -> Rows:
    with quietly():
        return function(*shared, **setting)


def _key(setting: Setting) -> str:
    return json.dumps(dict(setting), sort_keys=True)


def _claim(folder: Path, marker: dict[str, Any], overwrite: bool) -> Path:
    """Make the folder this study's, and return where its finished settings go."""
    record, parts = folder / "study.json", folder / "parts"
    if ":/" in str(folder):
        raise InputError("A study is kept in a local folder, not at a URL.")
    earlier = read_json(*locate(record))
    if "study" not in earlier or "identity" not in earlier:
        if folder.exists() and (not folder.is_dir() or any(p.suffix != ".partial" for p in folder.iterdir())):
            raise InputError(f"{folder} holds something other than a ddecon study. Choose another --out.")
    elif earlier["study"] != marker["study"]:
        raise InputError(f"{folder} holds the {earlier['study']} study. Choose another --out.")
    elif overwrite:
        for part in parts.glob("*.json"):
            part.unlink()
    elif earlier != json.loads(json.dumps(marker)):
        raise InputError(
            f"{folder} holds a study with other inputs or another seed. Choose another --out, or --overwrite."
        )
    check_parents(folder)
    _save(record, marker)
    parts.mkdir(exist_ok=True)
    return parts


def _save(path: Path, content: Any) -> None:
    write_text(json.dumps(content, default=lambda number: number.item()), path)
