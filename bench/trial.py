"""One binary on one control plane, taken through the phases."""

import argparse
import base64
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cluster import MARK, Cluster, Failed, Json, Key, Seen, free_address, run, usage

GROUP = "load.example.com"
APPS = f"/apis/{GROUP}/v1"
QUIET, TAIL = 2.0, 30.0  # seconds
UPGRADE_VALUES = ["podAnnotations", "commonAnnotations", "global.podAnnotations", "podLabels", "commonLabels"]
COLUMNS = {
    "wall_s": 1,
    "tail_s": 1,
    "cpu_s": 2,
    "api_cpu_s": 2,
    "reads": 0,
    "writes": 0,
    "watches": 0,
    "leases": 0,
    "events": 0,
    "rss_mib": 1,
    "peak_mib": 1,
}  # name: decimals


class Trial:
    """One binary on one control plane. A phase may return figures that add to, or replace, the common ones."""

    def __init__(self, binary: str, args: argparse.Namespace, cluster: Cluster) -> None:
        self.binary, self.args, self.cluster, self.live = binary, args, cluster, cluster.live
        self.apps = [("loadapps", f"load-ns{i % 10}", f"load-{i:05}") for i in range(args.count)]
        self.namespaces = sorted({namespace for _, namespace, _ in self.apps})
        self.log, self.patience = cluster.folder / "operator.log", args.timeout or 180 + args.count
        self.process: subprocess.Popen[bytes] | None = None
        self.prefixes: dict[str, str] = {}  # plural: API path
        self.counts, self.asked = Counter[tuple[str, str]](), set[Key]()
        self.spent = self.busy_at = self.sampled_at = self.sampled_cpu = 0.0

    def prepare(self) -> None:
        call, folder = self.cluster.call, self.cluster.folder
        self.chart: Path = Path(self.args.chart or folder / "app").resolve()
        if not self.args.chart:
            run("helm", "create", self.chart)
        elif self.chart.is_file():
            (folder / "chart").mkdir()
            run("tar", "-xf", self.chart, "-C", folder / "chart")
            self.chart = next((folder / "chart").iterdir())
        watch = {"group": GROUP, "version": "v1", "kind": "LoadApp", "chart": str(self.chart)}
        more_keys = json.loads(Path(self.args.watch_keys).read_text()) if self.args.watch_keys else {}
        (folder / "watches.yaml").write_text(json.dumps([watch | more_keys]))
        call(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            {
                "metadata": {"name": f"loadapps.{GROUP}"},
                "spec": {
                    "group": GROUP,
                    "scope": "Namespaced",
                    "names": {"plural": "loadapps", "kind": "LoadApp"},
                    "versions": [
                        {
                            "name": "v1",
                            "served": True,
                            "storage": True,
                            "subresources": {"status": {}},
                            "schema": {
                                "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                            },
                        }
                    ],
                },
            },
        )
        run("kubectl", "wait", "--for=condition=Established", f"crd/loadapps.{GROUP}", self.cluster.kubeconfig)
        for namespace in self.namespaces:
            call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        for i in range(self.args.bystanders):  # a Secret's data is decoded, a ConfigMap's is not
            plural, size = ("configmaps", 37_500) if i % 2 else ("secrets", 50_000)
            call(
                "POST",
                f"/api/v1/namespaces/{self.namespaces[i // 2 % len(self.namespaces)]}/{plural}",
                {
                    "metadata": {"name": f"bystander-{i}", "labels": {"bystander": "yes"}},
                    "data": {"blob": base64.b64encode(os.urandom(size)).decode()},
                },
            )
        self.plan()
        self.cluster.mirror("loadapps", f"{APPS}/loadapps", "")
        self.cluster.mirror("releases", "/api/v1/secrets", "owner=helm", metadata_only=True)
        for plural, prefix in self.prefixes.items():
            self.cluster.mirror(plural, f"{prefix}/{plural}", "owner!=helm,!bystander")
        values = Path(self.args.values).read_text() if self.args.values else ""
        spec = self.parse("apiVersion: v1\nkind: Values\nspec:\n" + re.sub(r"(?m)^(---$)?", "  ", values))[0]["spec"]
        self.spec = spec or {}
        self.create()

    def create(self) -> None:
        for _, namespace, name in self.apps:
            resource = {"apiVersion": f"{GROUP}/v1", "kind": "LoadApp", "metadata": {"name": name}, "spec": self.spec}
            self.cluster.call("POST", f"{APPS}/namespaces/{namespace}/loadapps", resource)

    def parse(self, yaml: str) -> list[Json]:
        text = run(
            "kubectl", "patch", "--local", "-f-", "--type=merge", "-p{}", "-ojson", self.cluster.kubeconfig, stdin=yaml
        )
        return [json.loads(part) for part in re.findall(r"(?ms)^\{$.*?^\}$", text)]

    def plan(self) -> None:
        """Learn from helm itself which objects must exist, and which of them an upgrade must change."""
        _, namespace, name = self.apps[0]
        helm = [
            "helm",
            "template",
            name,
            str(self.chart),
            "-n",
            namespace,
            "--no-hooks",
            "--validate",
            self.cluster.kubeconfig,
        ]
        helm += ["-f", self.args.values] if self.args.values else []
        for value in UPGRADE_VALUES:
            self.value = value
            with contextlib.suppress(Failed):  # a values schema may forbid this value
                if MARK in (upgraded := run(*helm, "--set-string", f"{self.value}.{MARK}=yes")):
                    break
        else:
            run(*helm)  # says why, where the chart does not render at all
            raise Failed(f"the chart shows none of these values: {', '.join(UPGRADE_VALUES)}")

        def copies(item: Json) -> list[Key]:
            prefix = ("/apis/" if "/" in item["apiVersion"] else "/api/") + item["apiVersion"]
            kind = next(r for r in self.cluster.call("GET", prefix)["resources"] if r["kind"] == item["kind"])
            self.prefixes[kind["name"]] = prefix
            home = (item["metadata"].get("namespace") or namespace) if kind["namespaced"] else ""
            return [
                (
                    kind["name"],
                    home.replace(namespace, ns),
                    item["metadata"]["name"].replace(name, app).replace(namespace, ns),
                )
                for _, ns, app in self.apps
            ]

        items = sorted(self.parse(run(*helm)), key=lambda item: item["kind"] != "Service")
        self.victims = copies(items[0])
        self.objects = [key for item in items for key in copies(item)]
        self.kept = {
            key
            for item in items
            for key in copies(item)
            if (item["metadata"].get("annotations") or {}).get("helm.sh/resource-policy") == "keep"
        }
        self.changing = [key for item in self.parse(upgraded) if MARK in json.dumps(item) for key in copies(item)]

    def start(self) -> None:
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                [
                    self.binary,
                    "run",
                    "--watches-file",
                    self.cluster.folder / "watches.yaml",
                    f"--metrics-bind-address={free_address()}",
                    f"--health-probe-bind-address={free_address()}",
                    *self.args.flags,
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"KUBECONFIG": str(self.cluster.folder / "operator.kubeconfig")},
                process_group=0,
            )

    def kill(self) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def cpu(self) -> float:
        return self.spent + (usage(self.process.pid)[0] if self.process else 0)

    def quiet(self) -> bool:
        """Whether the operator has, for a while, made no request but for Leases and used under 5% of a core."""
        now = time.monotonic()
        for verb, key in self.cluster.requests():
            self.counts[verb, key[0]] += 1
            self.asked.add(key)
            self.busy_at = self.busy_at if key[0] == "leases" else now
        if now - self.sampled_at >= 0.5:
            cpu = self.cpu()
            self.busy_at = now if cpu - self.sampled_cpu > 0.05 * (now - self.sampled_at) else self.busy_at
            self.sampled_at, self.sampled_cpu = now, cpu
        return now - self.busy_at >= QUIET

    def wait(self, what: str, done: Callable[[], object], extra: float = 0) -> None:
        deadline = time.monotonic() + self.patience + extra
        while not done():
            if self.process and self.process.poll() is not None:
                raise Failed(f"the operator exited with {self.process.returncode} before {what}")
            if self.cluster.trouble or time.monotonic() > deadline:
                raise Failed(self.cluster.trouble or f"waited {self.patience:g} s in vain for {what}")
            time.sleep(0.1)

    def every(self, what: str, keys: list[Key], holds: Callable[[Seen | None], object]) -> None:
        self.wait(what, lambda: all(holds(self.live.get(key)) for key in keys))

    def released(self) -> set[tuple[str, str]]:
        return {(namespace, name.split(".")[4]) for label, namespace, name in list(self.live) if label == "releases"}

    def healthy(self) -> None:
        self.every("all resources to be Deployed", self.apps, lambda seen: seen and seen.deployed)
        self.every("all objects to exist", self.objects, bool)
        self.wait("all release Secrets to exist", lambda: self.released() >= {app[1:] for app in self.apps})

    def repair(self, key: Key, meanwhile: Callable[[], None] = lambda: None) -> float:
        """Delete an object, and return the seconds until another has taken its place."""
        plural, namespace, name = key
        self.every(f"{key} to exist", [key], bool)
        uid, began = self.live[key].uid, time.monotonic()
        self.cluster.call(
            "DELETE", f"{self.prefixes[plural]}/{f'namespaces/{namespace}/' if namespace else ''}{plural}/{name}"
        )
        meanwhile()
        self.every(f"{key} to come back", [key], lambda seen: seen and seen.uid != uid)
        return self.live[key].at - began

    def install(self) -> Json:
        self.start()
        urgent = self.urgent() if self.args.urgent else {}
        self.healthy()
        return urgent

    def urgent(self) -> Json:
        """Time an edit and a repair of the first release while the others wait for their install."""
        self.every("the first resource to be Deployed", self.apps[:1], lambda seen: seen and seen.deployed)
        edited, began = self.changing[0], time.monotonic()
        self.edit(self.apps[0])
        self.every("the edit to show", [edited], lambda seen: seen and seen.marked)
        edit_ms, repair_ms = 1000 * (self.live[edited].at - began), 1000 * self.repair(self.victims[0])
        return {
            "edit_ms": edit_ms,
            "repair_ms": repair_ms,
            "waiting": sum(not self.live[app].deployed for app in self.apps),
        }

    def again(self) -> None:
        self.create()
        self.healthy()
        self.upgrade()
        self.uninstall()

    def idle(self) -> None:
        end = time.monotonic() + self.args.idle
        self.wait("the idle time to pass", lambda: time.monotonic() >= end, extra=self.args.idle)
        self.healthy()

    def drift(self) -> Json:
        times: list[float] = []
        while len(times) < 10 and sum(times) < 30_000:
            times.append(1000 * self.repair(self.victims[len(times) * len(self.victims) // 10]))
        return {"median_ms": statistics.median(times), "max_ms": max(times), "repairs": len(times)}

    def restart(self) -> Json:
        assert self.process
        began, self.spent = time.monotonic(), self.cpu()
        self.process.terminate()
        self.process.wait(45)
        self.kill()
        self.quiet()
        self.asked.clear()
        self.repair(self.victims[-1], meanwhile=self.start)
        self.wait("the operator to settle", lambda: self.quiet() or self.asked.issuperset(self.victims))
        self.healthy()
        return {"wall_s": self.busy_at - began}

    def edit(self, app: Key) -> None:
        patch: Json = {MARK: "yes"}
        for field in reversed(["spec", *self.value.split(".")]):
            patch = {field: patch}
        self.cluster.call("PATCH", f"{APPS}/namespaces/{app[1]}/loadapps/{app[2]}", patch)

    def upgrade(self) -> None:
        for app in self.apps:
            self.edit(app)
        self.every("all objects to show the new value", self.changing, lambda seen: seen and seen.marked)
        self.healthy()

    def uninstall(self) -> None:
        for namespace in self.namespaces:
            self.cluster.call("DELETE", f"{APPS}/namespaces/{namespace}/loadapps")
        self.every("all resources to go", self.apps, lambda seen: not seen)
        self.every("all objects to go", [key for key in self.objects if key not in self.kept], lambda seen: not seen)
        self.wait("all release Secrets to go", lambda: not self.released())

    def measure(self, phase: str) -> Json:
        if self.process:
            Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # resets the peak
        self.counts.clear()
        began, cpu, api_cpu, own_cpu = time.monotonic(), self.cpu(), usage(self.cluster.pid)[0], time.process_time()
        special: Json = getattr(self, phase)() or {}
        ended = time.monotonic()
        self.wait("the tail", lambda: self.quiet() or phase == "idle" or time.monotonic() > ended + TAIL, extra=TAIL)
        if not self.process or self.process.poll() is not None:
            raise Failed("the operator exited")
        _, rss, peak = usage(self.process.pid)
        row: Json = dict.fromkeys(COLUMNS, 0) | {
            "wall_s": ended - began,
            "tail_s": max(0, self.busy_at - ended),
            "cpu_s": self.cpu() - cpu,
            "rss_mib": rss,
            "peak_mib": peak,
            "api_cpu_s": usage(self.cluster.pid)[0] - api_cpu,
            "harness_cpu_s": time.process_time() - own_cpu,
        }
        for (verb, plural), count in self.counts.items():
            write = plural if plural in ("leases", "events") else "writes"
            row[{"watch": "watches", "get": "reads", "list": "reads"}.get(verb, write)] += count
        return row | special | {"requests": {" ".join(what): count for what, count in self.counts.most_common()}}
