"""Builds the samples and Catch2 suites, and runs each case in a process of its own.

Options that choose a compiler, runtime, machine, kernel or simulator setting may be repeated: every
combination runs.
"""

import argparse
import os
import platform
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .build import Program, build, programs
from .cases import NEWER_PRESETS, PRESETS, Case, Setup, cases_of
from .run import Result, Verdict, run
from .sweep import swept_setups

OUTPUT_LINES_SHOWN = 40


def parse_arguments() -> argparse.Namespace:
    suites = sorted({program.suite for program in programs()})
    parser = argparse.ArgumentParser(prog="scripts/suites", description=__doc__)
    option = parser.add_argument
    option("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)} (default: all)")
    option("-k", dest="filters", action="append", metavar="TEXT", help="cases whose name or tags have TEXT")
    option(
        "--compiler",
        action="append",
        help="hipcc (default), coxa (with --newer), or the path of a command like hipcc",
    )
    option("--runtime", action="append", choices=["coxa", "amd"], help="default: coxa")
    option("--machine", action="append", help="a preset, a TOML file or 'real' (default: each preset)")
    option(
        "--newer", action="store_true", help=f"build for {', '.join(NEWER_PRESETS)} in place of the others"
    )
    option("--kernel", action="append", choices=["6.1", "6.12"], help="default: both")
    option("--sim-options", action="append", metavar="'OPTIONS'", help="as in --sim-options='--stress 7'")
    option("--long", action="store_true", help="run the cases tagged [long], in place of the others")
    option("--sweep", action="store_true", help="rerun cases tagged [sweep] with a failure at each step")
    option("--timeout", type=float, default=60, metavar="SECONDS", help="for each case (default: 60)")
    option("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)))
    option("--build-only", action="store_true")
    option("--verbose", "-v", action="store_true", help="name every case, with its time")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"no suite is called {unknown.pop()}; there are {', '.join(suites)}")
    machines = set(arguments.machine or [])
    arguments.newer |= not machines.isdisjoint(NEWER_PRESETS)
    if arguments.newer and not machines.isdisjoint(PRESETS):
        parser.error(f"{', '.join(PRESETS)} need a run of their own, since their programs are built apart")
    return arguments


def absolute_if_file(name: str) -> str:
    """Compilers and cases run in other directories."""
    return str(Path(name).absolute()) if Path(name).is_file() else name


def kernels_of(machine: str, arguments: argparse.Namespace) -> list[str]:
    """A real machine has the one release that it is running."""
    own = ".".join(platform.release().split(".")[:2])
    return [own] if machine == "real" else arguments.kernel or ["6.1", "6.12"]


def setups_of(arguments: argparse.Namespace) -> list[Setup]:
    machines = arguments.machine or (NEWER_PRESETS if arguments.newer else [*PRESETS, "none"])
    setups = [
        Setup(runtime, machine, kernel, tuple(shlex.split(options)))
        for runtime in arguments.runtime or ["coxa"]
        for machine in map(absolute_if_file, machines)
        for kernel in kernels_of(machine, arguments)
        for options in arguments.sim_options or [""]
    ]
    return list(filter(Setup.exists, setups))


def is_selected(case: Case, arguments: argparse.Namespace) -> bool:
    text = (case.name + "".join(f"[{tag}]" for tag in case.tags)).lower()
    matches = any(wanted.lower() in text for wanted in arguments.filters or [""])
    return matches and ("long" in case.tags) == arguments.long


def show(result: Result, verbose: bool) -> None:
    failed = result.verdict is Verdict.FAILED
    if failed or verbose:
        reason = f": {result.reason}" if result.reason else ""
        print(f"{result.verdict.value} {result.seconds:5.1f}s {result.case.name} ({result.setup}){reason}")
    if failed:
        for line in [f"$ {result.command}", *result.output.splitlines()[-OUTPUT_LINES_SHOWN:]]:
            if line.strip():
                print(f"    {line}")
    sys.stdout.flush()


def run_all(runs: list[tuple[Case, Setup]], jobs: int, timeout: float, verbose: bool) -> list[Result]:
    results = []
    pool = ThreadPoolExecutor(jobs)
    try:
        for result in pool.map(lambda pair: run(pair[0], pair[1], timeout), runs):
            show(result, verbose)
            results.append(result)
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def summarise(results: list[Result]) -> int:
    ran = {result.case for result in results if result.verdict is not Verdict.SKIPPED}
    never_ran = {result.case.name: result.reason for result in results if result.case not in ran}
    for name, reason in never_ran.items():
        print(f"skipped on every machine: {name}: {reason}")
    counts = Counter(result.verdict for result in results)
    skipped = f", {counts[Verdict.SKIPPED]} skipped" if counts[Verdict.SKIPPED] else ""
    print(f"{counts[Verdict.PASSED]} passed, {counts[Verdict.FAILED]} failed{skipped}")
    return 1 if counts[Verdict.FAILED] else 0


def built_cases(wanted: list[Program], compiler: str, newer: bool) -> list[Case]:
    """Builds those of the programs that suit the compiler, and lists their cases."""
    compiler = absolute_if_file(compiler)
    suited = [program for program in wanted if program.suits(compiler)]
    try:
        directory = build(compiler, suited, newer)
    except subprocess.CalledProcessError:
        sys.exit("The build failed. If a tool or header is missing, run scripts/install-packages test.")
    return [case for program in suited for case in cases_of(program, directory, newer)]


def main() -> int:
    arguments = parse_arguments()
    wanted = [program for program in programs() if program.suite in (arguments.suites or [program.suite])]
    compilers = arguments.compiler or ["coxa" if arguments.newer else "hipcc"]
    cases = [case for compiler in compilers for case in built_cases(wanted, compiler, arguments.newer)]
    if arguments.build_only:
        return 0

    cases = [case for case in cases if is_selected(case, arguments)]
    runs = [(case, setup) for setup in setups_of(arguments) for case in cases if case.applies_to(setup)]
    if not runs:
        sys.exit("No case matches these options.")
    options = (arguments.jobs, arguments.timeout, arguments.verbose)
    results = run_all(runs, *options)
    if arguments.sweep:
        sound = [
            result for result in results if "sweep" in result.case.tags and result.verdict is Verdict.PASSED
        ]
        results += run_all(
            [(result.case, setup) for result in sound for setup in swept_setups(result)], *options
        )
    return summarise(results)
