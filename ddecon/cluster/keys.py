"""Keys for mutual TLS. Whoever reaches a scheduler can run code on its workers, so only key holders may."""

import os
from pathlib import Path

from distributed.security import Security

from ddecon.errors import InputError

#: Named as in a Kubernetes TLS secret. The certificate signs itself, and serves every role.
CERTIFICATE, KEY = "tls.crt", "tls.key"
_ROLES = ("client", "scheduler", "worker")


def key_files(security: Security) -> dict[str, str]:
    """The contents of the files that hold temporary keys, by name."""
    contents = security.get_tls_config_for_role("worker")
    return {CERTIFICATE: contents["cert"], KEY: contents["key"]}


def write_keys(folder: Path, security: Security) -> None:
    """Write keys that only their owner can read, and never over others."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in key_files(security).items():
        with os.fdopen(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(text)


def read_keys(folder: Path) -> Security:
    """The keys in a folder, for every role."""
    certificate, key = folder / CERTIFICATE, folder / KEY
    if not (certificate.is_file() and key.is_file()):
        raise InputError(f"{folder} does not hold {CERTIFICATE} and {KEY}. `ddecon keys` makes them.")
    files = {"cert": str(certificate), "key": str(key)}
    roles = {f"tls_{role}_{kind}": file for role in _ROLES for kind, file in files.items()}
    return Security(require_encryption=True, tls_ca_file=str(certificate), **roles)
