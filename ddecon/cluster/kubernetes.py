"""Workers as pods, through the Dask Kubernetes operator.

dask-kubernetes's `KubeCluster` cannot speak TLS. So its operator is handed the manifests of deploy/kubernetes
with temporary keys, and the client reaches the scheduler through a port that is forwarded to loopback.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml
from dask.utils import format_time
from distributed import Client
from distributed.security import Security
from distributed.utils import open_port

from ddecon.cluster.documents import shipped
from ddecon.cluster.keys import key_files
from ddecon.cluster.local import LOOPBACK
from ddecon.cluster.profiles import Kubernetes
from ddecon.engine.remote import await_workers
from ddecon.errors import InputError, RunError


def manifests(profile: Kubernetes, name: str, security: Security) -> list[dict[str, Any]]:
    """A DaskCluster, its network policy, and last its keys, without which no pod starts."""
    cluster, policy = (
        yaml.safe_load(shipped(f"deploy/kubernetes/{file}.yaml").read_text().replace("ddecon-cluster", name))
        for file in ("cluster", "network-policy")
    )
    scheduler, worker = cluster["spec"]["scheduler"], cluster["spec"]["worker"]
    worker["replicas"] = profile.workers
    (container,) = worker["spec"]["containers"]
    container["image"] = scheduler["spec"]["containers"][0]["image"] = profile.image
    container["resources"] = {"limits": {"cpu": str(profile.threads), "memory": str(profile.memory)}}
    if profile.secret:
        container["envFrom"] = [{"secretRef": {"name": profile.secret}}]
    if profile.service_account:
        worker["spec"]["serviceAccountName"] = profile.service_account
    keys = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": f"{name}-keys"}}
    return [cluster, policy, keys | {"stringData": key_files(security)}]


@contextmanager
def kubernetes_client(profile: Kubernetes) -> Iterator[Client]:
    """A cluster in the current kubectl context. Leaving deletes it."""
    if not profile.image:
        raise InputError(
            "A Kubernetes cluster needs an image. Build and push deploy/Dockerfile, and give --cluster "
            "a file with the lines `kind: kubernetes` and `image: YOUR/IMAGE`."
        )
    try:
        import httpx
        import kr8s
    except ImportError as error:
        raise InputError('Kubernetes needs the kubernetes extra: pip install ".[kubernetes]"') from error
    try:
        api = kr8s.api(namespace=profile.namespace)
    except ValueError as error:
        raise InputError(f"No Kubernetes context is set up, as it would be for kubectl ({error}).") from error
    name, security = f"ddecon-{secrets.token_hex(4)}", Security.temporary()
    try:
        with _created(api, manifests(profile, name, security)):
            pod = _scheduler_pod(api, name, profile.wait)
            with (
                pod.portforward(8786, local_port=open_port(LOOPBACK), address=LOOPBACK) as port,
                Client(f"tls://{LOOPBACK}:{port}", security=security) as client,
            ):
                await_workers(client)
                yield client
    except (kr8s.ServerError, kr8s.NotFoundError, kr8s.APITimeoutError, httpx.HTTPError) as error:
        raise RunError(
            f"Kubernetes failed: {error}. Check the context, your rights, and that the Dask operator runs."
        ) from error


@contextmanager
def _created(api: Any, documents: list[dict[str, Any]]) -> Iterator[None]:
    """Create the first object as the owner of the others, so that deleting it deletes all."""
    from kr8s.objects import NetworkPolicy, Secret, new_class

    first, policy, keys = documents
    cluster = new_class(first["kind"], first["apiVersion"])(first, api=api)
    cluster.create()
    try:
        owner = {key: first[key] for key in ("apiVersion", "kind")}
        owner |= {"name": cluster.name, "uid": cluster.metadata.uid}
        for kind, document in ((NetworkPolicy, policy), (Secret, keys)):
            document["metadata"]["ownerReferences"] = [owner]
            kind(document, api=api).create()
        yield
    finally:
        cluster.delete()


def _scheduler_pod(api: Any, name: str, seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    labels = {"dask.org/cluster-name": name, "dask.org/component": "scheduler"}
    while time.monotonic() < deadline:
        for pod in api.get("pods", label_selector=labels):
            if pod.ready():
                return pod
        time.sleep(0.5)
    raise RunError(
        f"The scheduler's pod was not ready within {format_time(seconds)}. `kubectl get events` tells why; "
        "check that the Dask operator runs and that the image can be pulled."
    )
