"""The tests of lost peers can fail only where Python has OpenSSL 3.4 or later."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from distributed.security import Security

from ddecon.cluster import tls
from ddecon.cluster.connect import started
from ddecon.engine.scheduler import started_client


def connected(stack):
    security = Security.temporary()
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        accepted = pool.submit(security.get_listen_args("scheduler")["ssl_context"].wrap_socket, far, server_side=True)
        made = security.get_connection_args("client")["ssl_context"].wrap_socket(near)
    return stack.enter_context(made), stack.enter_context(accepted.result())


def outcome_beside_a_lost_peer():
    with ExitStack() as stack:
        (gone, deserted), (_, healthy) = connected(stack), connected(stack)
        healthy.setblocking(False)
        gone.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            deserted.recv(1)
        with pytest.raises(OSError) as outcome:
            healthy.recv(1)
    return outcome.type


def test_a_lost_peer_leaves_other_connections_waiting():
    tls.dask_setup()
    assert outcome_beside_a_lost_peer() is ssl.SSLWantReadError


@pytest.mark.parametrize(("openssl", "patched"), [((3, 3, 0, 9, 0), False), ((3, 4, 0, 0, 0), True)])
def test_only_a_python_that_needs_it_is_patched(monkeypatch, openssl, patched):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    monkeypatch.setattr(ssl, "OPENSSL_VERSION_INFO", openssl)
    tls.dask_setup()
    assert (ssl.SSLContext.sslsocket_class is not ssl.SSLSocket) == patched


def test_the_driver_and_local_workers_are_protected(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)
    with started(None, 1, None, None):
        outcomes = [outcome_beside_a_lost_peer(), *started_client().run(outcome_beside_a_lost_peer).values()]
    assert outcomes == [ssl.SSLWantReadError] * 2
