#!/usr/bin/env python3
"""Draw peak memory and CPU against the number of releases: plot.py RESULTS.json... > plot.svg

The files are those of `load.py --json`. In each, a second result is the peer's.
"""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path

from cluster import Json

WIDTH, HEIGHT, LEFT, TOP = 300, 200, 60, 40
SERIES = [("helm-operator", "#1a7f37"), ("Go operator", "#8250df")]


def memory(result: Json) -> float:
    return float(max(phase["peak_mib"] for phase in result["phases"].values()))


def cpu(result: Json) -> float:
    return float(sum(result["phases"][phase]["cpu_s"] for phase in ("install", "upgrade", "uninstall")))


def axis(values: list[float], length: int) -> tuple[list[float], Callable[[float], float]]:
    """The ticks of a logarithmic axis, and where a value lies on it."""
    low = math.floor(math.log10(min(values)))
    high = max(low + 1, math.ceil(math.log10(max(values))))
    return [10.0**power for power in range(low, high + 1)], lambda v: length * (math.log10(v) - low) / (high - low)


def panel(title: str, runs: list[list[Json]], measure: Callable[[Json], float], offset: int) -> list[str]:
    results = [result for run in runs for result in run]
    x_ticks, x = axis([result["count"] for result in results], WIDTH)
    y_ticks, y = axis([measure(result) for result in results], HEIGHT)
    parts = [f'<g transform="translate({LEFT + offset},{TOP + HEIGHT})">']
    parts.append(f'<text y="{-HEIGHT - 20}" font-weight="bold">{title}</text>')
    parts.append(f'<text x="{WIDTH / 2}" y="34" text-anchor="middle">releases</text>')
    for tick in x_ticks:
        parts.append(f'<path d="M{x(tick):.0f} 0v{-HEIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="16" text-anchor="middle">{tick:,g}</text>')
    for tick in y_ticks:
        parts.append(f'<path d="M0 {-y(tick):.0f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(f'<text x="-6" y="{4 - y(tick):.0f}" text-anchor="end">{tick:,g}</text>')
    for index, (name, colour) in enumerate(SERIES):
        points = sorted((x(run[index]["count"]), -y(measure(run[index]))) for run in runs if index < len(run))
        line = " ".join(f"{left:.0f},{top:.0f}" for left, top in points)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{left:.0f}" cy="{top:.0f}" r="4" fill="{colour}"/>' for left, top in points]
        if points:
            left, top = points[len(points) // 2]
            parts.append(f'<text x="{left + 8:.0f}" y="{top + 16:.0f}" fill="{colour}">{name}</text>')
    return [*parts, "</g>"]


def main() -> None:
    runs = [json.loads(Path(name).read_text()) for name in sys.argv[1:]]
    if not runs:
        sys.exit(__doc__)
    size = f'width="{2 * (LEFT + WIDTH) + 50}" height="{TOP + HEIGHT + 45}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
    print(f'<rect {size} fill="white"/>')
    print(*panel("Peak memory, MiB", runs, memory, 0), sep="\n")
    print(*panel("CPU to install, upgrade and uninstall, s", runs, cpu, LEFT + WIDTH + 20), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
