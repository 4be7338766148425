"""The control plane as a benchmark sees it: an admin client, a mirror of live objects, and the audit log."""

import contextlib
import functools
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
Key = tuple[str, str, str]  # plural, namespace, name

MARK = "load-upgraded"


class Failed(Exception):
    """The operator, or the set-up, did not do what it had to."""


class Seen(NamedTuple):
    """What is kept of a live object."""

    uid: str
    at: float
    marked: bool
    deployed: bool


def run(*command: str | Path, stdin: str = "", **env: str) -> str:
    done = subprocess.run(
        command, input=stdin, env=os.environ | env, capture_output=True, text=True, timeout=300, check=False
    )
    if done.returncode:
        raise Failed(f"{command[0]} {command[1]}: {done.stderr.strip()}")
    return done.stdout


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def usage(leader: int) -> tuple[float, float, float]:
    """CPU seconds, resident MiB and peak MiB of a process and the group that it leads, with the children it has reaped."""
    ticks, kib = 0, Counter[str]()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if leader in (int(pid), os.getpgid(int(pid))):
                ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
                for name, size in re.findall(r"Vm(RSS|HWM):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    kib[name] += int(size)
    return ticks / os.sysconf("SC_CLK_TCK"), kib["RSS"] / 1024, kib["HWM"] / 1024


class Cluster:
    """An admin client, a mirror of the watched objects, and a reader of the audit log."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.kubeconfig = folder, f"--kubeconfig={folder}/kubeconfig"
        config = json.loads(run("kubectl", "config", "view", "--raw", "-ojson", self.kubeconfig))
        server, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        tls = ssl.create_default_context(cafile=server["certificate-authority"])
        host = server["server"].removeprefix("https://")
        self.connect = functools.partial(http.client.HTTPSConnection, host, context=tls)
        self.auth, self.connection, self.used = {"Authorization": f"Bearer {token}"}, self.connect(timeout=120), 0.0
        self.pid = int((folder / "apiserver.pid").read_text())
        self.live: dict[Key, Seen] = {}
        self.audit_offset, self.trouble = 0, ""

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        if time.monotonic() - self.used > 30:  # the server drops idle connections
            self.connection.close()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.connection.request(
            method, path, json.dumps(body).encode() if body else None, self.auth | {"Content-Type": kind}
        )
        response = self.connection.getresponse()
        reply, self.used = response.read(), time.monotonic()
        if response.status >= 300:
            raise Failed(f"{method} {path}: {response.status} {reply[:300]!r}")
        return dict(json.loads(reply))

    def mirror(self, label: str, path: str, selector: str, metadata_only: bool = False) -> None:
        """Keep `live` current for one kind, under (label, namespace, name)."""
        accept = "application/json" + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" * metadata_only

        def follow() -> None:
            version = "0"
            with contextlib.suppress(OSError, http.client.HTTPException):  # the control plane is gone
                while True:
                    connection = self.connect()
                    connection.request(
                        "GET",
                        f"{path}?watch=1&labelSelector={selector}&resourceVersion={version}",
                        headers=self.auth | {"Accept": accept},
                    )
                    if (response := connection.getresponse()).status != 200:  # 429 while a new kind's cache fills
                        time.sleep(0.2)
                        continue
                    for line in response:
                        event = json.loads(line)
                        if event["type"] == "ERROR":
                            self.trouble = f"lost the watch on {path}: {event['object']['message']}"
                            return
                        meta, status = event["object"]["metadata"], event["object"].get("status") or {}
                        key, version = (label, meta.get("namespace", ""), meta["name"]), meta["resourceVersion"]
                        # With no controllers running, nothing lifts the built-in finalizers of owned objects.
                        if event["type"] == "DELETED" or ("deletionTimestamp" in meta and label != "loadapps"):
                            self.live.pop(key, None)
                            continue
                        deployed = any(
                            (c["type"], c["status"]) == ("Deployed", "True") for c in status.get("conditions") or []
                        )
                        self.live[key] = Seen(meta["uid"], time.monotonic(), MARK.encode() in line, deployed)

        threading.Thread(target=follow, daemon=True).start()

    def requests(self) -> Iterator[tuple[str, Key]]:
        """The operator's requests since the last call."""
        with open(self.folder / "audit.log", "rb") as log:
            log.seek(self.audit_offset)
            while (line := log.readline()).endswith(b"\n"):
                self.audit_offset += len(line)
                entry = json.loads(line)
                stage = "ResponseStarted" if entry["verb"] == "watch" else "ResponseComplete"
                if entry["user"].get("username") == "operator" and entry["stage"] == stage:
                    target = entry.get("objectRef") or {"resource": entry["requestURI"].partition("?")[0]}
                    yield (
                        entry["verb"],
                        (target.get("resource", ""), target.get("namespace", ""), target.get("name", "")),
                    )


@contextlib.contextmanager
def control_plane(prefix: str) -> Iterator[Cluster]:
    """A throwaway control plane with no controllers, so that the benchmark has the CPU to itself."""
    script = Path(__file__).resolve().parents[1] / "scripts/control-plane"
    with tempfile.TemporaryDirectory(prefix=prefix) as folder:
        try:
            run(script, "up", folder, NO_CONTROLLERS="1")
            yield Cluster(Path(folder))
        finally:
            run(script, "down", folder)
