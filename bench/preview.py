#!/usr/bin/env python3
"""Measure `diff --all` for a new version of the Nginx chart, which changes the default image and every object's labels.

One resource in ten sets its own image tag, so that its diff is unlike the others. Needs Linux; `make bench-preview`
provides the programs.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from inputs import GROUP, install_kind, operator, wait_for_outcome

from cluster import Cluster, control_plane, run

ROOT = Path(__file__).resolve().parents[1]


def publish(cluster: Cluster) -> None:
    repository = cluster.folder / "repository"
    for version in ("1.0.0", "2.0.0"):
        flags = ["--version", version, "--app-version", version, "--destination", str(repository)]
        run("helm", "package", ROOT / "helm-charts/nginx", *flags)
    chart = {"name": "nginx", "repository": str(repository), "version": "1.0.0"}
    watch = {"group": GROUP, "version": "v1", "kind": "App", "chart": chart}
    (cluster.folder / "watches.yaml").write_text(json.dumps([watch]))


def install(binary: str, cluster: Cluster, count: int) -> None:
    apps = f"/apis/{GROUP}/v1/namespaces/default/apps"
    for index in range(count):
        spec = {"image": {"tag": "own"}} if index % 10 == 0 else {}
        app = {"apiVersion": f"{GROUP}/v1", "kind": "App", "metadata": {"name": f"app-{index}"}, "spec": spec}
        cluster.call("POST", apps, app)
    with operator([binary, "run"], cluster, "default"):
        for index in range(count):
            wait_for_outcome(cluster, f"{apps}/app-{index}")


def measure(binary: str, cluster: Cluster) -> None:
    command = [binary, "diff", "--all", "--chart-version=2.0.0", "--output=json"]
    env = os.environ | {"KUBECONFIG": str(cluster.folder / "kubeconfig")}
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(command, cwd=cluster.folder, env=env, stdout=subprocess.PIPE, check=False)
    after, elapsed = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - started
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    report = json.loads(done.stdout)
    groups = [len(group["resources"]) for group in report["groups"]]
    print(f"{elapsed:.1f} s, {cpu:.1f} s of CPU, groups of {groups}, {report['counts']}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--count", type=int, default=1000, help="the number of resources")
    args = parser.parse_args()
    with control_plane("preview-") as cluster:
        install_kind(cluster)
        publish(cluster)
        install(args.binary, cluster, args.count)
        measure(args.binary, cluster)
    return 0


if __name__ == "__main__":
    sys.exit(main())
