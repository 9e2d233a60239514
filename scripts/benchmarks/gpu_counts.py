"""What workloads cost the GPU on each runtime, by the simulator's counters. Coxa must be no worse in any."""

import itertools
import subprocess
import sys
from collections import defaultdict

from harness import COXA, RELEASE, ROOT
from harness.build import NEWER_DEVICE_LIBS, OUTPUT, Ninja, offload
from harness.cases import gpus_of

from . import Figures
from .peers import Peer
from .report import table

NAME = "gpu-counts"
PEER_VERSION = "7.2.4"
MACHINES = ["2xmi100", "mi300x", "rx7900xtx"]
WORKLOADS = ["launches", "graph", "scratch", "copies", "pipeline", "ipc"]
# Each way of waiting, with the program's arguments for it. By default AMD's runtime spins for as long as it
# waits, and Coxa soon sleeps, which takes an interrupt. So only the second has both wait alike.
WAITS = {"default waits": [], "both spin": ["spin"]}
TIME_LIMIT_SECONDS = 120
HEADINGS = {
    "packets": "Packets",
    "acquires": "Acquires",
    "system_acquires": "System acquires",
    "releases": "Releases",
    "system_releases": "System releases",
    "interrupts": "Interrupts",
    "host_argument_bytes": "Host arguments",
    "host_code_bytes": "Host code",
    "host_signal_bytes": "Host signals",
    "scratch_waves": "Scratch waves",
    "queues": "Queues",
    "wave_instructions": "Instructions",
    "wave_accesses": "Accesses",
}
MORE_IS_BETTER = {"scratch_waves"}


def build(peer: Peer) -> str:
    """Returns the program, which has code for all the machines."""
    subprocess.run([ROOT / "scripts/install-device-libs"], check=True)
    directory, source = OUTPUT / f"{NAME}-{peer.version}", ROOT / "benchmark/gpu_costs.hip"
    targets = offload(*(gpus_of(machine)[0] for machine in MACHINES))
    libraries = [f"--rocm-device-lib-path={NEWER_DEVICE_LIBS}/lib/amdgcn/bitcode", f"-L{RELEASE}"]
    flags = ["-std=c++17", "-O2", "-Wall", "-Werror", "-Wl,--as-needed", *targets, *libraries]
    ninja = Ninja(directory)
    ninja.add("gpu_costs", [source], [str(COXA), "cc", *flags, str(source), f"-l:{peer.soname}"])
    ninja.run(["gpu_costs"])
    return str(directory / "gpu_costs")


def count(program: str, machine: str, waits: str, runtime: str, peer: Peer) -> Figures:
    """Each workload has a process of its own, so that the queues are its own."""
    libraries = RELEASE if runtime == "coxa" else peer.libraries
    simulator = [str(COXA), "sim", machine, "--no-checks", "--"]
    command = [*peer.system, *simulator, "timeout", str(TIME_LIMIT_SECONDS)]
    command += ["env", f"LD_LIBRARY_PATH={libraries}", program]
    figures: Figures = defaultdict(dict)
    for workload in WORKLOADS:
        run = subprocess.run([*command, workload, *WAITS[waits]], capture_output=True, text=True, check=False)
        if run.returncode:
            sys.exit(
                f"{run.stderr}{workload} ended with status {run.returncode}, on {runtime} and {machine}."
            )
        for line in run.stdout.splitlines():
            operation, figure, value = line.split("\t")
            figures[operation][figure] = float(value)
    for counts in figures.values():
        counts["packets"] += counts.pop("sdma_packets")
    return figures


def is_worse(figure: str, ours: float, theirs: float) -> bool:
    return ours < theirs if figure in MORE_IS_BETTER else ours > theirs


def report(title: str, coxa: Figures, amd: Figures) -> bool:
    """Prints one table of counts, and says whether Coxa is no worse in any."""
    rows, misses = [], 0
    for operation in coxa:
        row = [operation]
        for figure in HEADINGS:
            ours, theirs = coxa[operation][figure], amd[operation][figure]
            is_missed = is_worse(figure, ours, theirs)
            row.append(f"{ours:,.0f} / {theirs:,.0f}" + " NO" * is_missed)
            misses += is_missed
        rows.append(row)
    print(table([[f"{title}: Coxa / AMD", *HEADINGS.values()], *rows]))
    print(f"On {title}, Coxa is worse in {misses} of {len(rows) * len(HEADINGS)} counts.\n", flush=True)
    return misses == 0


def compare(peer: Peer) -> bool:
    """Measures and prints everything, and says whether the goal holds on every machine."""
    if peer.version != PEER_VERSION:
        print(f"{NAME} is left out: it compares with AMD's {PEER_VERSION} only.\n")
        return True
    program = build(peer)
    verdicts = []
    for machine, waits in itertools.product(MACHINES, WAITS):
        coxa, amd = (count(program, machine, waits, runtime, peer) for runtime in ("coxa", "amd"))
        verdicts.append(report(f"{machine} ({waits})", coxa, amd))
    return all(verdicts)
