"""Keeps one TLS connection's end from breaking the others. Dask takes this module as a `--preload`.

OpenSSL queues errors by thread, and Dask runs all of a process's connections in one. From OpenSSL 3.4, a peer
that has gone leaves an error there which Python reports but does not remove (CPython's gh-148594). The next
connection that has to wait for data is then told that its pipe is broken.
"""

import ssl
from collections.abc import Callable
from functools import wraps
from typing import Any

#: Dask's settings that list what workers and their nannies preload, with the options of `dask worker` for them.
PRELOADS = {"distributed.worker.preload": "--preload", "distributed.nanny.preload": "--preload-nanny"}


def _clearing_errors(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                # Python has no call that empties the queue, but it does so as it prepares a connection.
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
            raise

    return call


class _ClearingSocket(ssl.SSLSocket):
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)


def dask_setup(server: Any = None) -> None:
    """Protect the connections that this process makes or accepts from now on, if its Python needs that."""
    if ssl.OPENSSL_VERSION_INFO >= (3, 4):
        ssl.SSLContext.sslsocket_class = _ClearingSocket
