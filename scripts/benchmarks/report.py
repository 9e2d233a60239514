"""The goals, and the tables and the chart that show how the figures meet them."""

import math
import re
from collections import defaultdict

from . import Figures

# How many times lower than AMD's each figure must be.
CALL_GOALS: dict[str, dict[str, float]] = {
    "launch": {"ns": 12},
    "launch and synchronise": {"ns": 3},
    "event record": {"ns": 12},
    "malloc and free, 4 KiB": {"ns": 12},
    "malloc and free, 64 MiB": {"ns": 1 / 2.5},
    "stream create and destroy": {"ns": 20},
    "copy 4 KiB, pinned": {"ns": 6},
    "copy 4 KiB, pageable": {"ns": 6},
    "graph node": {"ns": 10},
}
GOALS: dict[str, dict[str, float]] = {
    **CALL_GOALS,
    **{f"{name}, early": goal for name, goal in CALL_GOALS.items()},
    "start-up": {"ns": 25, "peak_bytes": 10},
    "RCCL's start on two GPUs": {"ns": 3},
    "first rocBLAS call": {"ns": 1},
    "CuPy operation": {"ns": 1, "instructions": 3},
    "llama.cpp token": {"ns": 1, "instructions": 3},
    "HSA dispatch": {"ns": 1},
    "HSA dispatch and wait": {"ns": 1},
    "HSA signal's life": {"ns": 1},
    "HSA copy 4 KiB and wait": {"ns": 1},
    "HSA start-up": {"ns": 1},
}
# What Coxa's figures must not exceed. A queue adds one packet of its own in a thousand.
LIMITS: dict[str, dict[str, float]] = {
    "launch and synchronise": {"packets": 2.01},
    "module of 64 MiB": {"peak_per_byte": 1.3, "kept_per_byte": 1.3},
    "chain of 500 kernels": {"doorbells": 1},
    "chain of 400 hops": {"wake-ups": 39},
    # One is the interrupt's, and one is inside the simulator's ioctl. The thread also looks for faults.
    "Vulkan semaphore's signal": {"wake-ups": 2.1},
}
MOST_GROWTH = 1.5
HEADINGS = {
    "ns": "Time",
    "instructions": "Instructions",
    "ioctls": "Ioctls",
    "packets": "Packets",
    "simulator_ns": "Simulator's ioctl time",
}
CHART_COLUMNS_PER_DOUBLING = 5
GROWING = re.compile(r"(.+) at (\d+) (\w+)")


def shown(figure: str, value: float | None) -> str:
    if value is None:
        return "-"
    if figure == "peak_bytes":
        return f"{value / 2**20:.1f} MiB"
    if figure in ("ns", "simulator_ns"):
        scale, unit = next(
            (pair for pair in [(1e9, "s"), (1e6, "ms"), (1e3, "µs")] if value >= pair[0]), (1, "ns")
        )
        return f"{value / scale:.3g} {unit}"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 2):g}"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines) + "\n"


def comparison(coxa: Figures, amd: Figures) -> str:
    def cell(operation: str, figure: str) -> str:
        ours, theirs = coxa[operation].get(figure), amd.get(operation, {}).get(figure)
        return shown(figure, ours) + ("" if theirs is None else f" / {shown(figure, theirs)}")

    timed = [name for name in coxa if "ns" in coxa[name] and not GROWING.match(name)]
    rows = [[name, *(cell(name, figure) for figure in HEADINGS)] for name in timed]
    return table([["Coxa / AMD", *HEADINGS.values()], *rows])


def peak_memory(coxa: Figures, amd: Figures) -> str:
    rows = [
        [name, *(shown("peak_bytes", figures.get(name, {}).get("peak_bytes")) for figures in (coxa, amd))]
        for name in coxa
        if "peak_bytes" in coxa[name]
    ]
    return table([["Peak memory", "Coxa", "AMD"], *rows]) if rows else ""


def chart(coxa: Figures, amd: Figures) -> str:
    ratios = {name: amd[name]["ns"] / coxa[name]["ns"] for name in GOALS if name in coxa}
    lines = ["AMD's time over Coxa's, on a logarithmic scale:"]
    for name, ratio in ratios.items():
        bar = "█" * round(math.log2(max(ratio, 1)) * CHART_COLUMNS_PER_DOUBLING)
        lines.append(f"{name:>32} {bar} {ratio:.1f}x")
    return "\n".join(lines) + "\n"


def verdicts(coxa: Figures, amd: Figures) -> list[tuple[str, str, str, bool]]:
    """For each goal that was measured: its name, what was reached, what is needed, and whether it holds."""
    found = []
    for name, ours in coxa.items():
        for figure, goal in GOALS.get(name, {}).items():
            if figure in ours:
                ratio = amd[name][figure] / ours[figure]
                reached = f"{ratio:.1f}x lower ({shown(figure, ours[figure])})"
                found.append((f"{name}: {figure}", reached, f"{goal:g}x", ratio >= goal))
        for figure, limit in LIMITS.get(name, {}).items():
            reached = f"{ours[figure]:.3g} (AMD: {shown(figure, amd.get(name, {}).get(figure))})"
            found.append((f"{name}: {figure}", reached, f"{limit:g}", ours[figure] <= limit))
    series = defaultdict(list)
    for name, ours in coxa.items():
        if match := GROWING.match(name):
            series[match[1], match[3]].append((match[2], ours))
    for (name, unit), ((few, small), (many, large)) in series.items():
        # A graph that is longer than the queue is launched at the GPU's pace, so its time says nothing.
        for figure in ["instructions"] + ["ns"] * (unit != "nodes"):
            if figure in small:
                growth = large[figure] / small[figure]
                reached = f"{growth:.2f}x ({shown(figure, small[figure])} to {shown(figure, large[figure])})"
                label = f"{name}, {few} to {many} {unit}: {figure}"
                found.append((label, reached, f"{MOST_GROWTH}x", growth <= MOST_GROWTH))
    return found


def report(coxa: Figures, amd: Figures) -> bool:
    """Prints everything, and says whether all goals hold."""
    goals = verdicts(coxa, amd)
    rows = [[name, reached, needed, "yes" if holds else "NO"] for name, reached, needed, holds in goals]
    print(comparison(coxa, amd), peak_memory(coxa, amd), chart(coxa, amd), sep="\n")
    print(table([["Goal", "Reached", "Needed", "Holds"], *rows]))
    return all(holds for *_, holds in goals)
