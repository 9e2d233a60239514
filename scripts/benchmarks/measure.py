"""Builds the benchmark programs and runs them on either runtime."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import COXA, ROOT
from harness.build import OUTPUT, Ninja
from harness.cases import Setup, gpus_of
from harness.run import wrong_library

from . import Figures, callgrind

DIRECTORY = OUTPUT / "benchmark"
PROGRAMS = {
    "host_costs": ("host_costs", ["-pthread"]),
    "start_up": ("start_up", ["-DKERNELS=1"]),
    "start_up_large": ("start_up", ["-DKERNELS=10000"]),
    "vulkan_round_trip": ("vulkan_round_trip", ["-lvulkan"]),
}


@dataclass(frozen=True)
class Group:
    """Operations that one process measures."""

    command: tuple[str, ...]
    # AMD's runtime has no IPC by mainline ioctls, and no external semaphores.
    runtimes: tuple[str, ...] = ("coxa", "amd")
    executes: bool = False
    is_counted: bool = False


GROUPS = {
    "calls": Group(("host_costs", "calls"), is_counted=True),
    "doorbells": Group(("host_costs", "doorbells")),
    "start-up": Group(("start_up",)),
    "growth": Group(("host_costs", "growth"), ("coxa",), is_counted=True),
    "threads": Group(("host_costs", "threads")),
    "large-program": Group(("start_up_large",)),
    "ipc": Group(("host_costs", "ipc"), ("coxa",)),
    "vulkan": Group(("vulkan_round_trip",), ("coxa",)),
    "pipelining": Group(("host_costs", "pipelining"), executes=True),
}


def build(machine: str, groups: list[Group]) -> None:
    if not gpus_of(machine):
        sys.exit(f"The machine {machine} has no GPU.")
    target = gpus_of(machine)[0]
    ninja = Ninja(DIRECTORY)
    for name, (stem, flags) in PROGRAMS.items():
        source = ROOT / f"benchmark/{stem}.hip"
        options = ["-std=c++17", "-O2", "-Wall", "-Werror", f"--offload-arch={target}", *flags]
        ninja.add(name, [source], [str(COXA), "cc", str(source), *options, "-Wl,-z,now", "-lamdhip64"])
    ninja.run([group.command[0] for group in groups])


def run(group: Group, runtime: str, machine: str, wrapper: tuple[str, ...] = ()) -> str:
    setup = Setup(runtime, machine, "6.12", ("--no-checks", *["--no-execute"] * (not group.executes)))
    program = DIRECTORY / group.command[0]
    command = [*setup.launcher(program, []), *wrapper, str(program), *group.command[1:]]
    return subprocess.check_output(command, text=True)


def check_library(group: Group, runtime: str, machine: str) -> None:
    """In a run of its own, because the loader's log costs time."""
    with tempfile.TemporaryDirectory() as logs:
        run(group, runtime, machine, ("env", "LD_DEBUG=files", f"LD_DEBUG_OUTPUT={logs}/ld"))
        if stray := wrong_library(Path(logs), Setup(runtime, machine, "6.12", ())):
            sys.exit(stray)


def counted(group: Group, runtime: str, machine: str) -> Figures:
    with tempfile.TemporaryDirectory() as dumps:
        run(group, runtime, machine, ("valgrind", *callgrind.OPTIONS, f"--callgrind-out-file={dumps}/out"))
        # AMD's other threads spin, so leaving them out can only favour it.
        return callgrind.read(Path(dumps), all_threads=runtime == "coxa")


def measure(groups: list[Group], machine: str, rounds: int, count: bool) -> dict[str, Figures]:
    """Each runtime's figures: the medians of rounds in which the runtimes take turns."""
    samples: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for group in groups:
        for runtime in group.runtimes * rounds:
            for line in run(group, runtime, machine).splitlines():
                operation, figure, value = line.split("\t")
                samples[runtime, operation, figure].append(float(value))
        for runtime in group.runtimes * (count and group.is_counted):
            for operation, figures in counted(group, runtime, machine).items():
                samples[runtime, operation, "instructions"].append(figures["instructions"])
    results: dict[str, Figures] = {"coxa": defaultdict(dict), "amd": defaultdict(dict)}
    for (runtime, operation, figure), values in samples.items():
        results[runtime][operation][figure] = statistics.median(values)
    return results
