"""As much of a Kubernetes API server, the Dask operator and a kubelet as `--cluster kubernetes` meets.

Pods are processes on loopback. Their commands are the manifests' own, with local addresses and paths.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dask_kubernetes.operator.controller import build_worker_deployment_spec
from distributed.utils import open_port
from tornado import httpserver, iostream, netutil, tcpclient, web, websocket

from tests.cluster.support import background

PROGRAMS = Path(sys.executable).parent


def on_loopback(words, port, keys):
    """A container's command for this machine."""
    changes = {
        r"0\.0\.0\.0|(?<=[=/])[\w-]*scheduler\b": "127.0.0.1",
        r"\b8786\b": str(port),
        r"(?:^|(?<==))/keys": str(keys),
    }
    for pattern, replacement in changes.items():
        words = [re.sub(pattern, replacement, word) for word in words]
    return [PROGRAMS / words[0], *words[1:]]


def container_command(pod):
    """The command of a pod's container, with its variables filled in as a kubelet does."""
    (container,) = pod["containers"]
    variables = {}
    for variable in container.get("env", []):
        if "value" in variable:
            variables[variable["name"]] = variable["value"]
        else:
            kind, resource = variable["valueFrom"]["resourceFieldRef"]["resource"].split(".")
            variables[variable["name"]] = container["resources"][kind][resource]
    return [
        re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], word) for word in container["command"] + container["args"]
    ]


class Kubernetes:
    def __init__(self, folder):
        self.folder, self.port = folder, open_port("127.0.0.1")
        self.objects, self.deleted, self.pods, self.started = {}, [], ExitStack(), []

    def create(self, document):
        document["metadata"]["uid"] = f"uid-{len(self.objects)}"
        self.objects[document["kind"]] = document
        if document["kind"] == "Secret":  # which the pods have been waiting for
            for name, text in document["stringData"].items():
                (self.folder / name).write_text(text)
            cluster = self.objects["DaskCluster"]
            name, worker = cluster["metadata"]["name"], cluster["spec"]["worker"]
            self.start(cluster["spec"]["scheduler"]["spec"])
            for number in range(worker["replicas"]):
                deployment = build_worker_deployment_spec(name, "study", name, str(number), worker["spec"], {}, {})
                self.start(deployment["spec"]["template"]["spec"])

    def start(self, pod):
        (volume,) = pod["volumes"]
        assert volume["secret"]["secretName"] == self.objects["Secret"]["metadata"]["name"]
        command = on_loopback(container_command(pod), self.port, self.folder)
        self.started.append(self.pods.enter_context(background(*command, stderr=subprocess.DEVNULL)))

    def ready(self):
        return bool(self.started) and any(c.laddr.port == self.port for c in self.started[0].net_connections())


class Api(web.RequestHandler):
    def get(self, path):
        kubernetes = self.settings["kubernetes"]
        if "/pods" in path:
            conditions = [{"type": kind, "status": str(kubernetes.ready())} for kind in ("Ready", "ContainersReady")]
            pod = {"metadata": {"name": "scheduler", "namespace": "study"}, "status": {"conditions": conditions}}
            self.write({"kind": "PodList", "metadata": {}, "items": [pod]} if path.endswith("/pods") else pod)
        else:  # discovery
            pods = {"name": "pods", "singularName": "pod", "kind": "Pod", "namespaced": True}
            self.write({"versions": ["v1"], "groups": [], "resources": [pods], "gitVersion": "v1.33.0"})

    def post(self, path):
        assert "/namespaces/study/" in path
        self.settings["kubernetes"].create(document := json.loads(self.request.body))
        self.write(document)

    def delete(self, path):
        self.settings["kubernetes"].deleted.append(path)
        self.settings["kubernetes"].pods.close()
        self.write({})


class PortForward(websocket.WebSocketHandler):
    """Each frame starts with its channel: 0 for data, 1 for errors. The first of each names the port."""

    async def open(self):
        assert self.get_argument("ports") == "8786"
        self.stream = await tcpclient.TCPClient().connect("127.0.0.1", self.settings["kubernetes"].port)
        for channel in (b"\0", b"\1"):
            self.write_message(channel + b"\x52\x22", binary=True)
        self.pump = asyncio.create_task(self.answer())

    async def answer(self):
        with suppress(iostream.StreamClosedError, websocket.WebSocketClosedError):
            while True:
                await self.write_message(b"\0" + await self.stream.read_bytes(1 << 15, partial=True), binary=True)
        self.close()

    async def on_message(self, message):
        with suppress(iostream.StreamClosedError):
            await self.stream.write(message[1:])

    def on_close(self):
        self.stream.close()


@contextmanager
def serving(folder):
    """Yield the stand-in, and the environment whose kubectl context it is."""
    kubernetes, sockets = Kubernetes(folder), netutil.bind_sockets(0, "127.0.0.1")
    application = web.Application([(".*/portforward", PortForward), ("(.*)", Api)], kubernetes=kubernetes)
    ended = threading.Event()

    async def serve():
        (server := httpserver.HTTPServer(application)).add_sockets(sockets)
        await asyncio.to_thread(ended.wait)
        server.stop()

    (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
    config = {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "here", "user": "me", "namespace": "study"}}],
        "clusters": [{"name": "here", "cluster": {"server": f"http://127.0.0.1:{sockets[0].getsockname()[1]}"}}],
        "users": [{"name": "me", "user": {"token": "dummy"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    try:
        yield kubernetes, os.environ | {"KUBECONFIG": str(folder / "kubeconfig"), "NO_PROXY": "127.0.0.1"}
    finally:
        ended.set()
        thread.join()
        kubernetes.pods.close()
