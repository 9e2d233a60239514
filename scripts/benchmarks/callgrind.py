"""Reads the runtime's instructions, without the simulator's, from callgrind's dumps."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from . import Figures

OPTIONS = [
    "--tool=callgrind",
    "--quiet",
    "--instr-atstart=no",
    "--separate-threads=yes",
    "--compress-strings=no",
    "--compress-pos=no",
    "--fair-sched=yes",
]
RUNTIME = "libcoxa.so"
SIMULATOR = "libcoxa_sim"
# How long a runtime spins says nothing about its work. These are AMD's function and Coxa's.
SPINNING = ("hsa_signal_wait", "hsa_backend::wait::polling::spin")


def instructions_in(dump: str) -> int:
    """Those of all functions, less the simulator's own and those of whatever it calls."""
    total, in_simulator, calls_simulator, callee, is_call = 0, False, False, "", False
    for line in dump.splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            in_simulator = calls_simulator = SIMULATOR in value
        elif key == "cob":
            calls_simulator = SIMULATOR in value
        elif key == "cfn":
            callee = value
        elif key == "calls":
            is_call = True
        elif cost := re.fullmatch(r"\d+ (\d+)", line):
            # A call that was under way when the counts were zeroed has a cost that wrapped around.
            if int(cost[1]) >= 2**63:
                pass
            elif not is_call:
                total += 0 if in_simulator else int(cost[1])
            elif (in_simulator and not calls_simulator) or callee.startswith(SPINNING):
                total -= int(cost[1])
            is_call, calls_simulator = False, in_simulator
    return total


def read(directory: Path, all_threads: bool, count: Callable[[str], int]) -> Figures:
    """Each operation's instructions, on the calling thread and, if asked, on the runtime's others."""
    batches: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for file in sorted(directory.iterdir()):
        dump = file.read_text(errors="replace")
        request = re.search(r"Trigger: dump (.+);(.+)", dump)
        if request and ("\nthread: 1\n" in dump or (all_threads and RUNTIME in dump)):
            # The files are called out.BATCH-THREAD.
            batches[request[1]][file.name.rpartition("-")[0]] += count(dump) / float(request[2])
    return {name: {"instructions": statistics.median(counts.values())} for name, counts in batches.items()}
