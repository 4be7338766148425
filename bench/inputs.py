#!/usr/bin/env python3
"""Measure what each kind of input costs at a large but usual size, and at ten times that.

Each row is a new operator process that installs one release and upgrades it once. Flags after `--` go to `BINARY run`.
Needs Linux; `make bench-inputs` provides the programs.
"""

import argparse
import base64
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cluster import Cluster, Failed, Json, control_plane, run, usage

GROUP = "inputs.example.com"
PATIENCE = 600  # seconds

# `round` changes every object, so that the upgrade merges them all.
TEMPLATE = """
{{- range until (int (.Values.objects | default 1)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "map-{{ . }}"}
data:
  round: "{{ $.Values.round }}"
  text: |
    {{- range until (int $.Values.lines) }}
    line {{ printf "%06d" . }} of a file that the chart puts into a ConfigMap, as it does with dashboards and rules
    {{- end }}
  settings: {{ $.Values.settings | toYaml | quote }}
  {{- if $.Values.list }}
  found: "{{ len (lookup "v1" "ServiceAccount" $.Release.Namespace "").items }}"
  {{- end }}
{{- end }}
{{- with .Values.users }}
---
apiVersion: v1
kind: Secret
metadata: {name: users}
stringData: {{ toJson . }}
{{- end }}
"""


class Input(NamedTuple):
    unit: str
    usual: int
    # Creates what the resource needs in its namespace, and returns the resource's spec and annotations.
    prepare: Callable[[Cluster, str, int], tuple[Json, Json]]


def spec(_: Cluster, __: str, count: int) -> tuple[Json, Json]:
    return {"settings": [{"name": f"SETTING_{n}", "value": f"value {n}"} for n in range(count)]}, {}


def values_from(cluster: Cluster, namespace: str, count: int) -> tuple[Json, Json]:
    values = json.dumps({"users": {f"user-{n}": f"password-{n:06}" for n in range(count)}})
    secret = {"metadata": {"name": "values"}, "data": {"values.yaml": base64.b64encode(values.encode()).decode()}}
    cluster.call("POST", f"/api/v1/namespaces/{namespace}/secrets", secret)
    return {}, {"helm-operator.rs/values-from": "secret/values"}


def lookup(cluster: Cluster, namespace: str, count: int) -> tuple[Json, Json]:
    annotations = {f"note-{n}": "a" * 90 for n in range(50)}
    for n in range(count):
        account = {"metadata": {"name": f"account-{n}", "annotations": annotations}}
        cluster.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", account)
    return {"list": True}, {}


INPUTS = {
    "spec": Input("list items of 45 bytes", 1000, spec),
    "values-from": Input("passwords", 2000, values_from),
    "lookup": Input("objects of 5 KB", 200, lookup),
    "record": Input("objects of 100 KB", 5, lambda _, __, count: ({"objects": count, "lines": 1000}, {})),
    "reply": Input("lines of 100 bytes in one object", 1000, lambda _, __, count: ({"lines": count}, {})),
    "objects": Input("small objects", 1000, lambda _, __, count: ({"objects": count}, {})),
}


def install_kind(cluster: Cluster) -> None:
    chart = cluster.folder / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: inputs, version: 0.1.0}")
    (chart / "templates/all.yaml").write_text(TEMPLATE)
    watch = {"group": GROUP, "version": "v1", "kind": "App", "chart": str(chart), "allow": ["values-from"]}
    (cluster.folder / "watches.yaml").write_text(json.dumps([watch]))
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
    names = {"plural": "apps", "kind": "App"}
    crd = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.call("POST", path, {"metadata": {"name": f"apps.{GROUP}"}, "spec": crd})
    run("kubectl", "wait", "--for=condition=Established", f"crd/apps.{GROUP}", cluster.kubeconfig)


@contextlib.contextmanager
def operator(command: list[str], cluster: Cluster, namespace: str) -> Iterator[subprocess.Popen[bytes]]:
    flags = ["--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-log-level=error"]
    env = os.environ | {"KUBECONFIG": str(cluster.folder / "operator.kubeconfig"), "WATCH_NAMESPACE": namespace}
    with subprocess.Popen([*command, *flags], cwd=cluster.folder, env=env, process_group=0) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_outcome(cluster: Cluster, path: str) -> str:
    """The reason of `Ready`, once the operator is done with the resource's current generation."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        resource = cluster.call("GET", path)
        status = resource.get("status", {})
        conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
        has_ended = any(conditions.get(name, {}).get("status") == "True" for name in ("Synced", "ReleaseFailed"))
        if status.get("observedGeneration") == resource["metadata"]["generation"] and has_ended:
            return str(conditions["Ready"]["reason"])
        time.sleep(0.5)
    raise Failed(f"waited {PATIENCE} s in vain for {path}")


def measure(command: list[str], cluster: Cluster, name: str, count: int) -> None:
    namespace = f"{name}-{count}"
    cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    values, annotations = INPUTS[name].prepare(cluster, namespace, count)
    apps = f"/apis/{GROUP}/v1/namespaces/{namespace}/apps"
    metadata = {"name": "x", "annotations": annotations}
    cluster.call("POST", apps, {"apiVersion": f"{GROUP}/v1", "kind": "App", "metadata": metadata, "spec": values})
    with operator(command, cluster, namespace) as process:
        wait_for_outcome(cluster, f"{apps}/x")
        cluster.call("PATCH", f"{apps}/x", {"spec": {"round": 2}})
        outcome = wait_for_outcome(cluster, f"{apps}/x")
        cpu, _, peak = usage(process.pid)
    print(f"{name:12} {count:6} {INPUTS[name].unit:34} {cpu:6.2f} s of CPU {peak:6.1f} MiB  {outcome}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--only", choices=INPUTS, action="append", help="measure only this input")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split])
    with control_plane("inputs-") as cluster:
        install_kind(cluster)
        for name in args.only or INPUTS:
            for count in (INPUTS[name].usual, 10 * INPUTS[name].usual):
                measure([args.binary, "run", *sys.argv[split + 1 :]], cluster, name, count)
    return 0


if __name__ == "__main__":
    sys.exit(main())
