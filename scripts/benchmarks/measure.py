"""Builds the benchmark programs and runs them on either runtime."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from clients.machine_learning import MODEL_FILE
from harness import COXA, RELEASE, ROOT
from harness.build import OUTPUT, Ninja
from harness.cases import Setup, gpus_of
from harness.run import wrong_library

from . import Figures, callgrind, programs
from .peers import Peer

# In seconds. Only a hang takes this long.
LONGEST_RUN = 1200
PROGRAMS = {
    "host_costs": ("host_costs.hip", ["-pthread"]),
    "start_up": ("start_up.hip", ["-DKERNELS=1"]),
    "start_up_without_hip": ("start_up_without_hip.cpp", []),
    "start_up_parts": ("start_up_parts.hip", []),
    "start_up_large": ("start_up.hip", ["-DKERNELS=10000"]),
    "vulkan_round_trip": ("vulkan_round_trip.hip", ["--offload-arch=gfx1030", "-lvulkan"]),
    "vulkan_signals": ("vulkan_signals.hip", ["--offload-arch=gfx1030", "-lvulkan"]),
    "ipc_hops": ("ipc_hops.hip", []),
    "real_programs": ("real_programs.cpp", ["-pthread"]),
    "large_module.elf": ("large_module.hip", ["--genco", "--no-gpu-bundle-output"]),
    "hsa_costs": ("hsa_costs.cpp", ["-lhsa-runtime64"]),
    "hsa_kernel.elf": ("hsa_kernel.hip", ["--genco", "--no-gpu-bundle-output"]),
}


@dataclass(frozen=True)
class Group:
    """Operations that one process measures."""

    command: tuple[str, ...]
    # AMD's runtime has no IPC by mainline ioctls, and no external semaphores.
    runtimes: tuple[str, ...] = ("coxa", "amd")
    executes: bool = False
    is_counted: bool = False
    # It runs others' libraries, which only the tree of Debian sid has. Only the HIP calls are counted.
    uses_clients: bool = False
    # Instinct GPUs have no graphics queue, so the simulator has a Radeon for it.
    needs_graphics: bool = False


GROUPS = {
    "calls": Group(("host_costs", "calls"), is_counted=True),
    "early-calls": Group(("host_costs", "early-calls")),
    "doorbells": Group(("host_costs", "doorbells")),
    "start-up": Group(("start_up",)),
    "empty-start": Group(("start_up_without_hip",), ("coxa",)),
    "start-up-parts": Group(("start_up_parts",)),
    "growth": Group(("host_costs", "growth"), ("coxa",), is_counted=True),
    "threads": Group(("host_costs", "threads")),
    "large-program": Group(("start_up_large",)),
    "ipc": Group(("host_costs", "ipc"), ("coxa",)),
    "hops": Group(("ipc_hops",), ("coxa",), executes=True),
    "vulkan": Group(("vulkan_round_trip",), ("coxa",), needs_graphics=True),
    "vulkan-signals": Group(("vulkan_signals",), ("coxa",), executes=True, needs_graphics=True),
    "pipelining": Group(("host_costs", "pipelining"), executes=True),
    "large-module": Group(("real_programs", "module")),
    "rccl": Group(("real_programs", "rccl"), uses_clients=True),
    "rocblas": Group(("real_programs", "rocblas"), uses_clients=True),
    "cupy": Group(("real_programs", "cupy"), is_counted=True, uses_clients=True),
    "llama": Group(("real_programs", "llama", str(MODEL_FILE)), is_counted=True, uses_clients=True),
    "hsa-calls": Group(("hsa_costs", "calls")),
    "hsa-start-up": Group(("hsa_costs", "start-up")),
}


@dataclass(frozen=True)
class Bench:
    """Where the two runtimes are compared."""

    machine: str
    peer: Peer

    @property
    def directory(self) -> Path:
        return OUTPUT / f"benchmark-{self.peer.version}"


def build(bench: Bench, groups: list[Group]) -> None:
    if not gpus_of(bench.machine):
        sys.exit(f"The machine {bench.machine} has no GPU.")
    target = gpus_of(bench.machine)[0]
    ninja = Ninja(bench.directory)
    common = ["-std=c++17", "-O2", "-Wall", "-Werror", f"--offload-arch={target}", "-Wl,-z,now,--as-needed"]
    for name, (file, flags) in PROGRAMS.items():
        source = ROOT / "benchmark" / file
        hip = [f"-L{RELEASE}", f"-l:{bench.peer.soname}"]
        ninja.add(name, [source], [str(COXA), "cc", *common, str(source), *flags, *hip])
    ninja.run(["hsa_kernel.elf", "large_module.elf", *(group.command[0] for group in groups)])


def run(group: Group, runtime: str, bench: Bench, wrapper: tuple[str, ...] = ()) -> str:
    """Each runtime is chosen in the same way, by LD_LIBRARY_PATH."""
    options = ["--no-checks", *["--no-execute"] * (not group.executes)]
    machine = "rx6800xt" if group.needs_graphics else bench.machine
    simulator = [] if bench.machine == "real" else [str(COXA), "sim", machine, *options, "--"]
    libraries = RELEASE if runtime == "coxa" else bench.peer.libraries
    system = bench.peer.system if "amd" in group.runtimes else ()
    program = str(bench.directory / group.command[0])
    settings = programs.install() if group.uses_clients else ()
    launcher = ["timeout", str(LONGEST_RUN), *system, *simulator]
    command = [*launcher, "env", f"LD_LIBRARY_PATH={libraries}", *settings, *wrapper, program]
    # AMD's library complains of the kernel at each start, so the errors are shown only after a failure.
    done = subprocess.run([*command, *group.command[1:]], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(group.command)} has ended with {done.returncode} on {runtime}:\n{done.stderr}")
    return done.stdout


def check_library(group: Group, runtime: str, bench: Bench) -> None:
    """In a run of its own, because the loader's log costs time."""
    with tempfile.TemporaryDirectory() as logs:
        run(group, runtime, bench, ("env", "LD_DEBUG=files", f"LD_DEBUG_OUTPUT={logs}/ld"))
        if stray := wrong_library(Path(logs), Setup(runtime, bench.machine, "6.12", ())):
            sys.exit(stray)


def counted(group: Group, runtime: str, bench: Bench) -> Figures:
    with tempfile.TemporaryDirectory() as dumps:
        run(group, runtime, bench, ("valgrind", *callgrind.OPTIONS, f"--callgrind-out-file={dumps}/out"))
        # AMD's other threads spin, so leaving them out can only favour it.
        count = programs.runtime_instructions_in if group.uses_clients else callgrind.instructions_in
        return callgrind.read(Path(dumps), all_threads=runtime == "coxa", count=count)


def measure(groups: list[Group], bench: Bench, rounds: int, count: bool) -> dict[str, Figures]:
    """Each runtime's figures: the medians of rounds in which the runtimes take turns."""
    samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for group in groups:
        for runtime in group.runtimes * rounds:
            for line in run(group, runtime, bench).splitlines():
                operation, figure, value = line.split("\t")
                samples[runtime, operation, figure].append(float(value))
        for runtime in group.runtimes * (count and group.is_counted):
            for operation, figures in counted(group, runtime, bench).items():
                samples[runtime, operation, "instructions"].append(figures["instructions"])
    results: dict[str, Figures] = {"coxa": defaultdict(dict), "amd": defaultdict(dict)}
    for (runtime, operation, figure), values in samples.items():
        results[runtime][operation][figure] = statistics.median(values)
    return results
