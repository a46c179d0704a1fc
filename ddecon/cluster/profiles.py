"""Cluster profiles. The files in configs/ hold the defaults, and a user's file what differs from them."""

import re
from typing import Annotated, Any

import psutil
from dask.system import CPU_COUNT
from pydantic import AfterValidator, BeforeValidator, PositiveInt

from ddecon.cluster.documents import Section, read_mapping, shipped
from ddecon.cluster.sizes import parse_memory, parse_wait
from ddecon.engine.resources import machine_memory
from ddecon.errors import InputError

_SHIPPED = {"local": "laptop", "slurm": "slurm", "pbs": "pbs", "kubernetes": "kubernetes"}


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} must be {what}.")
        return text

    return AfterValidator(check)


#: Text that goes into a job script's header, where nothing can be quoted.
Word = Annotated[str, _matching(r"[\w.,:@+/=-]+", "one word of letters, digits and . , : @ + / = -")]
Line = Annotated[str, _matching(r"[^\n\r]+", "one line")]
Bytes = Annotated[int, BeforeValidator(lambda size: parse_memory(str(size)))]
Seconds = Annotated[float, BeforeValidator(lambda duration: parse_wait(str(duration)))]


class Profile(Section):
    """What every kind of cluster has."""

    kind: str
    workers: PositiveInt
    threads: PositiveInt
    memory: Bytes
    wait: Seconds


class Local(Profile):
    dashboard: bool


class Queue(Profile):
    walltime: Word
    queue: Word | None
    account: Word | None
    interface: Word | None
    setup: list[str]
    directives: list[Line]
    logs: Word
    keys: Line
    dashboard: bool


class Kubernetes(Profile):
    image: Word | None
    namespace: Word | None
    secret: Word | None
    service_account: Word | None


_MODELS: dict[str, type[Profile]] = {"local": Local, "slurm": Queue, "pbs": Queue, "kubernetes": Kubernetes}


def load_profile(name: str, **overrides: Any) -> Profile:
    """The profile of a name or a file. Overrides that are not `None` win over it."""
    if name.isalnum() and name not in _SHIPPED.values():
        raise InputError(f"Unknown cluster {name!r}. Give a YAML file, or one of: {', '.join(_SHIPPED.values())}.")
    own = _defaults(name) if name in _SHIPPED.values() else read_mapping(name)
    kind = str(own.get("kind"))
    if kind not in _MODELS:
        raise InputError(f"{name}: the key 'kind' must be one of: {', '.join(_MODELS)}.")
    data = _defaults(_SHIPPED[kind]) | own | {key: value for key, value in overrides.items() if value is not None}
    if kind == "local":
        cores = min(CPU_COUNT, psutil.cpu_count(logical=False) or CPU_COUNT)
        room = machine_memory() // 2
        data["workers"] = data["workers"] or max(1, min(cores, room // 10**9))
        if str(data["workers"]).isdigit():
            data["memory"] = data["memory"] or room // max(1, int(data["workers"]))
    return _MODELS[kind].checked(data, name)


def _defaults(name: str) -> dict[str, Any]:
    return read_mapping(str(shipped(f"configs/{name}.yaml")))
