"""Runs the benchmark programs alternately on Coxa and on AMD's runtime, and prints the table and a chart.

The exit status is 1 if a goal is missed.
"""

import argparse
import subprocess
from pathlib import Path

from harness import ROOT

from . import gpu_counts
from .measure import GROUPS, Bench, build, check_library, measure
from .peers import PEERS
from .report import report

REAL_DRIVER = "real-driver"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    option = parser.add_argument
    default_machine = "real" if Path("/dev/kfd").exists() else "2xmi100"
    known = [*GROUPS, gpu_counts.NAME, REAL_DRIVER]
    option("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(known)} (default: all)")
    option("--machine", default=default_machine, help="a preset or 'real' (default: %(default)s)")
    option("--peer", choices=PEERS, default="7.2.4", help="AMD's release (default: %(default)s)")
    option("--rounds", type=int, default=5, help="how often each runtime runs (default: %(default)s)")
    option("--no-instructions", action="store_true", help="skip the slow runs under callgrind")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.groups) - set(known):
        parser.error(f"no group is called {unknown.pop()}; there are {', '.join(known)}")
    chosen = arguments.groups or known
    groups = [GROUPS[name] for name in chosen if name in GROUPS]

    bench = Bench(arguments.machine, PEERS[arguments.peer])
    if not bench.peer.system:
        groups = [group for group in groups if not group.uses_clients]
    for command in (("scripts/install-packages", "test"), bench.peer.install):
        subprocess.run(command, cwd=ROOT, check=True)
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    counts_hold = gpu_counts.NAME not in chosen or gpu_counts.compare(bench.peer)
    if REAL_DRIVER in chosen and bench.peer.system:
        subprocess.run(["scripts/count-ioctls"], cwd=ROOT, check=True)
    if not groups:
        return 0 if counts_hold else 1
    build(bench, [*groups, GROUPS["start-up"]])
    for runtime in ("coxa", "amd"):
        check_library(GROUPS["start-up"], runtime, bench)
    results = measure(groups, bench, arguments.rounds, not arguments.no_instructions)
    return 0 if report(results["coxa"], results["amd"]) and counts_hold else 1
