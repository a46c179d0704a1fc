"""The options that all commands share: where the work runs and where the results go."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """One field per shared command-line option. The defaults run in this process."""

    out: str = ""
    overwrite: bool = False
    report: bool = True
    workers: int | None = None
    memory: str | None = None
    scheduler: str | None = None
    cluster: str | None = None
    keys: str | None = None
    wait: str | None = None
    seed: int = 0
