"""The files of deploy/: valid for the operator, closed to the outside, and with commands that work."""

import re
import subprocess
import threading
import time
from contextlib import ExitStack
from functools import cache
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml
from distributed import Security
from distributed.utils import open_port

from ddecon import InputError, RunError
from ddecon.cluster.kubernetes import manifests
from ddecon.cluster.profiles import load_profile
from ddecon.engine.progress import showing
from ddecon.engine.tasks import run_tasks
from ddecon.workflow.run import session
from ddecon.workflow.settings import Settings
from tests.cluster.kubernetes_stand_in import container_command, on_loopback, serving
from tests.cluster.support import FIT, ROOT, assert_closed_to_strangers, assert_same, background, ddecon, process


def shipped(name):
    return yaml.safe_load((ROOT / "deploy" / name).read_text())


def closed(schema):
    """The schema with unknown keys forbidden wherever it lists the known ones."""
    if schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        return {"type": ["integer", "string"]}
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(inner) for name, inner in schema["properties"].items()}
        schema["additionalProperties"] = False
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


@cache
def cluster_schema():
    crd = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"
    (version,) = yaml.load(crd.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    return closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])


def test_manifests_follow_the_operators_schema(tmp_path):
    validator = jsonschema.Draft4Validator(cluster_schema())
    (tmp_path / "site.yaml").write_text("kind: kubernetes\nimage: site/ddecon:1\nsecret: s3\nservice_account: me")
    made = manifests(load_profile(str(tmp_path / "site.yaml")), "ddecon-1", Security.temporary())[0]
    for cluster in (shipped("kubernetes/cluster.yaml"), made):
        assert (cluster["apiVersion"], cluster["kind"]) == ("kubernetes.dask.org/v1", "DaskCluster")
        validator.validate(cluster["spec"])
    made["spec"]["worker"]["spec"] = shipped("kubernetes/job.yaml")["spec"]["template"]["spec"]
    validator.validate(made["spec"])
    made["spec"]["worker"]["spec"]["containers"][0]["imagePulPolicy"] = "Always"
    with pytest.raises(jsonschema.ValidationError, match="imagePulPolicy"):
        validator.validate(made["spec"])


def test_nothing_is_exposed_and_nothing_runs_as_root():
    cluster, policy, job = (shipped(f"kubernetes/{name}.yaml") for name in ("cluster", "network-policy", "job"))
    members = {"matchLabels": {"dask.org/cluster-name": cluster["metadata"]["name"]}}
    assert cluster["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert policy["spec"] == {
        "podSelector": members,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": members}]}],
    }
    assert job["spec"]["template"]["metadata"]["labels"] == members["matchLabels"]
    for part in (cluster["spec"]["scheduler"], cluster["spec"]["worker"], job["spec"]["template"]):
        assert part["spec"]["securityContext"]["runAsNonRoot"]
        assert not re.search("hostPort|hostNetwork|nodePort", str(part))
    assert not any({"ports", "network_mode"} & set(service) for service in shipped("compose.yaml")["services"].values())
    assert re.findall(r"(?m)^USER (.*)", (ROOT / "deploy/Dockerfile").read_text()) == ["1000:1000"]


def test_the_kubernetes_profile_starts_the_manifests_commands_and_deletes_them(study):
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    with pytest.raises(InputError, match="needs an image"):
        ddecon("fit", "cohort.zarr", *FIT, "--cluster", "kubernetes", "--out", "out")
    Path("site.yaml").write_text("kind: kubernetes\nimage: site/ddecon:1\nworkers: 1\nthreads: 2\nwait: 2m")
    with serving(study) as (kubernetes, environment):
        done = process("fit", "cohort.zarr", *FIT, "--cluster", "site.yaml", "--out", "out", env=environment)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert_same("out", "calm")
    cluster, *owned = kubernetes.objects.values()
    assert [document["kind"] for document in owned] == ["NetworkPolicy", "Secret"]
    assert {document["metadata"]["ownerReferences"][0]["uid"] for document in owned} == {cluster["metadata"]["uid"]}
    assert kubernetes.deleted == [
        f"/apis/kubernetes.dask.org/v1/namespaces/study/daskclusters/{cluster['metadata']['name']}"
    ]


def test_the_compose_cluster_runs_the_jobs_command_and_its_loss_is_named(study):
    port, services = open_port("127.0.0.1"), shipped("compose.yaml")["services"]
    ddecon(*on_loopback(services["keys"]["command"], port, study)[1:])
    assert (study / "cluster/tls.key").stat().st_mode & 0o777 == 0o600
    job = container_command(shipped("kubernetes/job.yaml")["spec"]["template"]["spec"])
    job = on_loopback([word.replace("s3://bucket/", "").replace("disease", "x") for word in job], port, "cluster")
    ddecon("fit", "cohort.zarr", *FIT, "--out", "calm")
    with ExitStack() as stack:
        scheduler, _ = (
            stack.enter_context(
                background(*on_loopback(services[name]["command"], port, study), stderr=subprocess.DEVNULL)
            )
            for name in ("scheduler", "worker")
        )
        ddecon(*job[1:], *FIT[2:])
        assert_same("results", "calm")
        assert_closed_to_strangers(address := f"tls://127.0.0.1:{port}")

        def kill_the_scheduler(label, steps):
            stack.callback((timer := threading.Timer(0.5, scheduler.kill)).join)
            timer.start()
            return ExitStack()

        with (
            pytest.raises(RunError, match="scheduler was lost"),
            session(Settings(scheduler=address, keys="cluster", wait="1s")),
            showing(kill_the_scheduler),
        ):
            run_tasks("slow", time.sleep, [(60,)])
