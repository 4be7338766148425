#!/usr/bin/env python3
"""Put a helm-operator binary under load on a fresh control plane, and print what each phase cost.

  install    from operator start until every resource is Deployed, with its objects and release Secret
  idle       nothing changes
  drift      an owned object is deleted, ten times in turn (fewer once 30 s have gone), and must come back
  restart    SIGTERM, start; until the operator is quiet or has asked about every release. One object
             is deleted while it is down and must come back, so one write is the least possible
  upgrade    a value changes in every resource; until the live objects show it
  uninstall  every resource is deleted; until resources, objects and release Secrets are gone
  again      with --rounds: install, upgrade and uninstall once more, in the same process

`wall` ends at the outcome. The costs also cover the `tail`: the time the operator stays busy afterwards,
cut off at 30 s. Flags after `--` go to `BINARY run`. Exits 1 where a phase does not finish.
Needs Linux; `make bench` provides the programs.
"""

import argparse
import contextlib
import http.client
import json
import signal
import subprocess
import sys
from pathlib import Path

from trial import COLUMNS, Trial

from cluster import Failed, Json, control_plane


def judge(binary: str, args: argparse.Namespace) -> Json:
    result: Json = {"binary": binary, "count": args.count, "phases": {}, "error": None}
    phase, trial = "set-up", None
    with contextlib.ExitStack() as cleanup:
        try:
            trial = Trial(binary, args, cleanup.enter_context(control_plane("load-")))
            cleanup.callback(trial.kill)
            trial.prepare()
            rounds = [f"again {number}" for number in range(2, args.rounds + 1)]
            for phase in ("install", "idle", "drift", "restart", "upgrade", "uninstall", *rounds):
                row = result["phases"][phase] = trial.measure(phase.split()[0])
                print(f"load: {binary}: {phase}: {row['wall_s']:.1f} s, {row['cpu_s']:.2f} s of CPU", file=sys.stderr)
        except (Failed, OSError, http.client.HTTPException, subprocess.TimeoutExpired) as error:
            result["error"] = f"{phase}: {error}"
            if trial and trial.log.exists():
                print(*trial.log.read_text(errors="replace").splitlines()[-10:], sep="\n", file=sys.stderr)
    return result


def table(title: str, phases: Json, over: Json | None = None) -> None:
    def cell(phase: str, column: str) -> str:
        value, decimals = phases[phase][column], COLUMNS.get(column, 0)
        if over is None:
            return f"{value:.{decimals}f}"
        base = over[phase][column]
        return f"{value / base:.2f}x" if round(base, decimals) else "inf" if round(value, decimals) else "-"

    print(f"\n{title}\n{'phase':10}" + "".join(f"{column:>10}" for column in COLUMNS))
    for phase in phases:
        print(f"{phase:10}" + "".join(f"{cell(phase, column):>10}" for column in COLUMNS))
    if over is None and "waiting" in phases.get("install", {}):
        print(
            "urgent:",
            ", ".join(f"{column} {cell('install', column)}" for column in ("edit_ms", "repair_ms", "waiting")),
        )
    if "drift" in phases:
        print("drift:", ", ".join(f"{column} {cell('drift', column)}" for column in ("median_ms", "max_ms", "repairs")))


def report(results: list[Json]) -> None:
    for result in results:
        table(f"{result['binary']}, {result['count']} resources", result["phases"])
        if result["error"]:
            print(f"FAILED {result['error']}")
    if len(results) == 2:
        first, second = (result["phases"] for result in results)
        table("second / first (above 1: the first is cheaper)", {p: second[p] for p in second if p in first}, first)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--vs", metavar="OTHER_BINARY", help="measure this one too, and print ratios")
    parser.add_argument("--count", type=int, default=100, metavar="N", help="custom resources (100)")
    parser.add_argument("--chart", metavar="DIR_OR_TGZ", help="the chart (the one from `helm create`)")
    parser.add_argument("--values", metavar="FILE", help="the spec of every resource")
    parser.add_argument("--watch-keys", metavar="FILE", help="further keys of the watch, as JSON")
    parser.add_argument("--idle", type=float, default=130, metavar="SECONDS", help="length of the idle phase (130)")
    parser.add_argument(
        "--bystanders", type=int, default=0, metavar="N", help="unrelated 50 KB objects: half Secrets, half ConfigMaps"
    )
    parser.add_argument(
        "--rounds", type=int, default=1, metavar="N", help="rounds of install, upgrade and uninstall (1)"
    )
    parser.add_argument("--urgent", action="store_true", help="time an edit and a repair during the install")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="limit on each wait (180 + N)")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="also write the results, with requests by verb and resource"
    )
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args = parser.parse_args(sys.argv[1:split], argparse.Namespace(flags=sys.argv[split + 1 :]))
    if args.count < 1:
        parser.error("--count must be at least 1")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    results = [judge(binary, args) for binary in (args.binary, args.vs) if binary]
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    report(results)
    return int(any(result["error"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
