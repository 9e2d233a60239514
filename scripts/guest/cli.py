"""Boots one of Debian's kernels under qemu, with its own amdgpu.ko on simulated GPUs, and runs suites
or a program there.

The guest sees this machine's files, can change none of them, and has no network. A warning or an oops
of its kernel fails the run. docs/real-driver.md has the rest.
"""

import argparse
import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness.build import programs
from harness.cases import Case
from harness.cli import built_cases, is_selected, show, summarise
from harness.run import Result

from . import GuestError, suites
from .debian import KERNEL_SUITES
from .machine import Guest, Settings
from .qemu import CARDS, Hardware

NAME = "scripts/real-driver"
# The status when the guest, and not the program, has failed, as env(1) and timeout(1) have it.
GUEST_FAILED = 125
TIMED_OUT = 124


def parse_arguments() -> argparse.Namespace:
    names = sorted({"selftest", *(program.suite for program in programs())})
    usage = "%(prog)s [OPTION...] SUITE...\n       %(prog)s [OPTION...] -- PROGRAM [ARGUMENT...]"
    parser = argparse.ArgumentParser(prog=NAME, usage=usage, description=__doc__)
    option = parser.add_argument_group("the guest").add_argument
    option("--kernel", action="append", choices=KERNEL_SUITES, help="may be repeated (default: 6.12)")
    option("--gpu", choices=CARDS, default="mi100", help="the card (default: mi100)")
    option("--gpus", type=int, choices=[1, 2], help="default: 2 of the mi100, 1 of the rx6800xt")
    option("--hive", action="store_true", help="join the GPUs by xGMI")
    option("--iommu", action="store_true", help="put them behind an IOMMU")
    option("--small-bar", action="store_true", help="show the CPU only 256 MiB of VRAM")
    option("--no-atomics", action="store_true", help="leave out PCIe atomics")
    option("--cpus", type=int, choices=range(1, 17), default=1, metavar="N", help="default: 1")
    option("--vram-mib", type=int, metavar="MIB", help="a power of two (default: the card's)")
    option("--amdgpu", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the module")
    option("--log", choices=["off", "faults", "packets"], default="off", help="the kernel's and the device's")
    option("--limit", type=float, default=1800, metavar="SECONDS", help="for each guest (default: 1800)")
    option = parser.add_argument_group("the suites").add_argument
    option("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)}")
    option("-k", dest="filters", action="append", metavar="TEXT", help="cases whose name or tags have TEXT")
    option("-x", dest="unwanted", action="append", default=[], metavar="TEXT", help="no case named with TEXT")
    option("--compiler", default="coxa", help="coxa (default), hipcc, or the path of a command like hipcc")
    option("--runtime", choices=["coxa", "amd"], default="coxa", help="default: coxa")
    option("--long", action="store_true", help="run the cases tagged [long], in place of the others")
    option("--timeout", type=float, default=180, metavar="SECONDS", help="for each case (default: 180)")
    option("--verbose", "-v", action="store_true", help="name every case, with its time")

    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:end])
    arguments.command = words[end + 1 :]
    if bool(arguments.suites) == bool(arguments.command):
        parser.error("give either suites, or -- and a program")
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no suite is called {unknown.pop()}; there are {', '.join(names)}")
    if arguments.hive and not CARDS[arguments.gpu].has_xgmi:
        parser.error(f"--hive needs xGMI, which the {arguments.gpu} lacks")
    if arguments.hive and arguments.gpus == 1:
        parser.error("--hive needs two GPUs")
    return arguments


def guests(arguments: argparse.Namespace) -> list[Settings]:
    card = CARDS[arguments.gpu]
    hardware = Hardware(
        card=card,
        gpus=arguments.gpus or card.count,
        hive=arguments.hive,
        iommu=arguments.iommu,
        small_bar=arguments.small_bar,
        atomics=not arguments.no_atomics,
        cpus=arguments.cpus,
        vram_mib=card.vram_mib if arguments.vram_mib is None else arguments.vram_mib,
    )
    return [
        Settings(kernel, hardware, arguments.amdgpu, arguments.log) for kernel in arguments.kernel or ["6.12"]
    ]


def command_for(settings: Settings) -> list[str]:
    """The command that boots such a guest."""
    hardware = settings.hardware
    flags = {
        "--hive": hardware.hive,
        "--iommu": hardware.iommu,
        "--small-bar": hardware.small_bar,
        "--no-atomics": not hardware.atomics,
    }
    return [
        *(NAME, f"--kernel={settings.kernel}", f"--gpu={hardware.card.name}", f"--gpus={hardware.gpus}"),
        *(f"--cpus={hardware.cpus}", f"--vram-mib={hardware.vram_mib}"),
        *(flag for flag, is_set in flags.items() if is_set),
        *(f"--amdgpu={option}" for option in settings.amdgpu_options),
    ]


@contextlib.contextmanager
def booted(settings: Settings, limit: float) -> Iterator[Guest]:
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        guest = Guest(settings, stack, limit)
        seconds = time.monotonic() - start
        print(f"Linux {guest.release} is up after {seconds:.0f} s, with {settings.hardware}", file=sys.stderr)
        yield guest


def run_program(arguments: argparse.Namespace) -> int:
    """Returns the first status that is not 0."""
    for settings in guests(arguments):
        with booted(settings, arguments.limit) as guest:
            streams = (sys.stdout.buffer, sys.stderr.buffer)
            outcome = guest.run(arguments.command, Path.cwd(), {}, arguments.limit, *streams)
        if outcome.complaint():
            raise GuestError(f"the kernel or the device complained\n{outcome.log}")
        if outcome.status != 0:
            return TIMED_OUT if outcome.status is None else outcome.status
    return 0


def run_suites(arguments: argparse.Namespace) -> int:
    wanted = [program for program in programs() if program.suite in arguments.suites]
    cases = [suites.SELFTEST] if "selftest" in arguments.suites else []
    if wanted:
        found = built_cases(wanted, arguments.compiler, newer=False)
        cases += [case for case in found if is_selected(case, arguments)]

    results: list[Result] = []
    left_out: dict[Case, str] = {}
    for settings in guests(arguments) if cases else []:
        with booted(settings, arguments.limit) as guest:
            setup = suites.GuestSetup.of(arguments.runtime, guest, settings.hardware)
            for case in cases:
                is_unwanted = any(text in case.name for text in arguments.unwanted)
                if reason := "-x names it" if is_unwanted else case.reason_to_leave_out(setup):
                    left_out[case] = reason
                    continue
                try:
                    results.append(suites.run(guest, case, setup, arguments.timeout, command_for(settings)))
                except GuestError as error:
                    raise GuestError(f"in {case.name} ({setup}): {error}") from error
                show(results[-1], arguments.verbose)

    tried = {result.case for result in results}
    for case, reason in left_out.items():
        if case not in tried:
            print(f"left out: {case.name}: {reason}")
    if not results:
        sys.exit("No case matches these options.")
    return summarise(results)


def main() -> int:
    arguments = parse_arguments()
    # An exit, unlike a signal's default action, takes the guest and its files away.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    try:
        return run_program(arguments) if arguments.command else run_suites(arguments)
    except (GuestError, subprocess.CalledProcessError) as error:
        print(f"FAILED: {error}", file=sys.stderr)
        return GUEST_FAILED
