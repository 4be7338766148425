#!/usr/bin/env python3
"""Measure the fleet page of `helm-operator ui` in Chromium.

No operator runs: each resource is created with a status like the operator's, with the Nginx chart's manifest in it.
Needs Linux, `chromium` and `chromedriver`; `make bench-ui` provides the other programs.
"""

import argparse
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from cluster import Cluster, Failed, Json, control_plane, free_address, run, usage

ROOT = Path(__file__).resolve().parents[1]
GROUP = "ui.example.com"
NAMESPACES = 100
WRITERS = 4

# Resolves with the time of the first frame in which an element has the text.
WAIT_FOR_TEXT = """
const [selector, text, done] = arguments;
const check = () => document.querySelector(selector)?.textContent.includes(text)
  ? requestAnimationFrame(() => done(Date.now() / 1000))
  : setTimeout(check, 10);
check();
"""


class Browser:
    """A headless Chromium, driven through WebDriver."""

    def __init__(self, driver: str) -> None:
        self.driver = driver
        options = {"args": ["--headless", "--no-sandbox", "--no-proxy-server", "--window-size=1280,900"]}
        wanted = {"goog:chromeOptions": options, "timeouts": {"script": 120_000}}
        self.session = self.call("POST", "/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]

    def call(self, method: str, path: str, body: Json) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.driver, timeout=180)) as connection:
            connection.request(method, path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        if response.status != 200:
            raise Failed(f"WebDriver {path}: {value['message']}")
        return value

    def command(self, path: str, **body: Any) -> Any:
        return self.call("POST", f"/session/{self.session}/{path}", body)

    def time_of_text(self, selector: str, text: str) -> float:
        return float(self.command("execute/async", script=WAIT_FOR_TEXT, args=[selector, text]))

    def type(self, selector: str, text: str) -> None:
        (element,) = self.command("element", using="css selector", value=selector).values()
        self.command(f"element/{element}/value", text=text)


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    address = free_address()
    with subprocess.Popen(["chromedriver", f"--port={address.partition(':')[2]}"], stdout=subprocess.PIPE) as driver:
        try:
            assert driver.stdout
            if not any(b"started successfully" in line for line in driver.stdout):
                raise Failed("chromedriver did not start")
            browser = Browser(address)
            try:
                yield browser
            finally:
                browser.call("DELETE", f"/session/{browser.session}", {})
        finally:
            driver.terminate()


@contextlib.contextmanager
def ui(binary: str, cluster: Cluster) -> Iterator[tuple[int, str]]:
    """The process's id, and the address that it prints."""
    command = [binary, "ui", f"apps.{GROUP}", "--no-open", f"--kubeconfig={cluster.folder}/operator.kubeconfig"]
    with subprocess.Popen(command, cwd=cluster.folder, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert process.stdout
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()


def install_kind(cluster: Cluster) -> None:
    """The kind has no status subresource, so that one request creates a resource with its status."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    crd = {"group": GROUP, "scope": "Namespaced", "names": {"plural": "apps", "kind": "App"}, "versions": [version]}
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    cluster.call("POST", path, {"metadata": {"name": f"apps.{GROUP}"}, "spec": crd})
    run("kubectl", "wait", "--for=condition=Established", f"crd/apps.{GROUP}", cluster.kubeconfig)
    for index in range(NAMESPACES):
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": f"team-{index}"}})


def status(health: str, message: str, generation: int) -> Json:
    ready = {"type": "Ready", "status": str(health == "Healthy"), "reason": health, "message": message}
    others = [{"type": name, "status": "True"} for name in ("Initialized", "Deployed", "Synced")]
    return {"observedGeneration": generation, "health": health, "conditions": [ready, *others]}


def collection(index: int) -> str:
    return f"/apis/{GROUP}/v1/namespaces/team-{index % NAMESPACES}/apps"


def create_fleet(cluster: Cluster, count: int) -> None:
    manifest = run("helm", "template", "app", ROOT / "helm-charts/nginx")

    def create_every_nth(first: int) -> None:
        client = Cluster(cluster.folder)
        for index in range(first, count, WRITERS):
            health = "Progressing" if index % 50 == 49 else "Healthy"
            release = {"name": f"app-{index}", "revision": 3, "chartVersion": f"1.{index % 3}.0", "manifest": manifest}
            app = {"apiVersion": f"{GROUP}/v1", "kind": "App", "metadata": {"name": f"app-{index}"}, "spec": {}}
            app["status"] = status(health, "revision 3 is deployed", 1) | {"deployedRelease": release}
            client.call("POST", collection(index), app)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(create_every_nth, range(WRITERS)))


def end_of_lists(cluster: Cluster) -> float:
    """When the API server finished its last reply to a list of the kind."""
    entries = map(json.loads, (cluster.folder / "audit.log").read_text().splitlines())
    lists = [entry for entry in entries if entry["verb"] == "list" and GROUP in entry["requestURI"]]
    return max(datetime.fromisoformat(entry["stageTimestamp"]).timestamp() for entry in lists)


def measure(binary: str, cluster: Cluster, browser: Browser, count: int, changed: range) -> dict[str, list[float]]:
    started = time.time()
    with ui(binary, cluster) as (pid, address):
        browser.command("url", url=address)
        shown = browser.time_of_text("#count", f"{count:,} releases")
        figures = {
            "from the start of the process to the full page, s": [shown - started],
            "from the end of the lists to the full page, s": [shown - end_of_lists(cluster)],
        }
        for index in changed:
            message, sent = f"change number {index}.", time.time()
            # Without the subresource, a change of status is a new generation.
            cluster.call("PATCH", f"{collection(index)}/app-{index}", {"status": status("Degraded", message, 2)})
            figures.setdefault("from a change to its row, s", []).append(browser.time_of_text("tbody", message) - sent)
        typed = time.time()
        browser.type("#search", f"app-{count - 1}")
        found = browser.time_of_text("tbody tr", f"app-{count - 1}")
        figures["from the first key of a search to its result, s"] = [found - typed]
        figures["peak memory of the process, MiB"] = [usage(pid)[2]]
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=os.path.abspath)
    parser.add_argument("--count", type=int, default=10_000, help="the number of resources, from 100")
    args = parser.parse_args()
    figures: dict[str, list[float]] = {}
    with control_plane("ui-") as cluster:
        install_kind(cluster)
        create_fleet(cluster, args.count)
        with chromium() as browser:
            # All changed resources must fit on the first page of the table, which has 50 rows.
            for first in range(0, 45, 15):
                for name, values in measure(
                    args.binary, cluster, browser, args.count, range(first, first + 15)
                ).items():
                    figures.setdefault(name, []).extend(values)
    for name, values in figures.items():
        print(f"{name}: median {statistics.median(values):.2f}, worst {max(values):.2f} of {len(values)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
