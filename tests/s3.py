"""An S3 server on loopback, with dummy keys and no look-up of instance metadata."""

import threading
from collections import Counter
from contextlib import contextmanager

from moto.server import DomainDispatcherApplication, ThreadedMotoServer
from s3fs import S3FileSystem

from ddecon.io.paths import locate

SECRET = "dummy-secret-of-some-length"


class Storage:
    """A server whose objects outlast its restarts."""

    def __init__(self):
        self.port, self.returning = 0, None
        self.start()

    def start(self):
        self.server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self.server.start()
        self.port = self.server.get_host_and_port()[1]

    def stop(self):
        if self.returning:
            self.returning.join()
        self.server.stop()
        self.server._server.server_close()

    def outage(self, seconds):
        self.stop()
        self.returning = threading.Timer(seconds, self.start)
        self.returning.start()


@contextmanager
def serving(bucket, monkeypatch, tmp_path):
    storage = Storage()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{storage.port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{storage.port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    S3FileSystem.clear_instance_cache()
    storage.fs = locate(f"s3://{bucket}")[0]  # as ddecon makes it, since the instance is cached and shared
    storage.fs.mkdir(bucket)
    yield storage
    storage.fs.rm(bucket, recursive=True)
    storage.stop()
    S3FileSystem.clear_instance_cache()


def count_chunk_reads(monkeypatch):
    """From now on, how often the server is asked for each chunk of a matrix."""
    served, serve = Counter(), DomainDispatcherApplication.__call__

    def counting(server, environ, start_response):
        if environ["REQUEST_METHOD"] == "GET" and "/matrix/c." in environ["PATH_INFO"]:
            served[environ["PATH_INFO"]] += 1
        return serve(server, environ, start_response)

    monkeypatch.setattr(DomainDispatcherApplication, "__call__", counting)
    return served
