"""Runs the harness's cases in a guest, and judges them by the harness's rules."""

import io
import re
import shlex
import time
from dataclasses import dataclass

from harness import COXA
from harness.cases import Case, Setup
from harness.run import Result, Verdict, judge_with_loader, variables_for

from .machine import SCRATCH, Guest
from .qemu import Hardware

SELFTEST = Case("coxa doctor --selftest", COXA, ("doctor", "--selftest"), frozenset({"coxa"}))


@dataclass(frozen=True)
class GuestSetup(Setup):
    """To a case, a guest is a real machine."""

    hardware: Hardware

    @staticmethod
    def of(runtime: str, guest: Guest, hardware: Hardware) -> "GuestSetup":
        release = ".".join(re.findall(r"\d+", guest.release)[:2])
        return GuestSetup(runtime, "real", release, (), hardware)

    def __str__(self) -> str:
        return f"{self.runtime}, Linux {self.kernel}, {self.hardware}"

    def has_gpu(self, gpu: str) -> bool:
        return gpu == self.hardware.card.target

    def may_be_upset(self) -> bool:
        return True


def run(guest: Guest, case: Case, setup: GuestSetup, timeout: float, boot_command: list[str]) -> Result:
    """`boot_command` starts such a guest again, for whoever wants to repeat the case."""
    launcher = [] if case is SELFTEST else setup.launcher(case.program, [])
    command = [*launcher, *case.wrapper, str(case.program), *case.arguments]
    start = time.monotonic()
    printed = io.BytesIO()
    outcome = guest.run(command, SCRATCH, variables_for(SCRATCH), timeout, printed, printed)
    output = printed.getvalue().decode(errors="replace")
    verdict, reason = judge_with_loader(case, setup, outcome.status, output, guest.shared)
    # Only the end of a failure's text is shown, so what explains it comes last.
    text = outcome.log + output
    if complaint := outcome.complaint():
        verdict, reason, text = Verdict.FAILED, complaint, output + outcome.log
    repeat = shlex.join([*boot_command, "--", *command])
    return Result(case, setup, verdict, reason, repeat, text, time.monotonic() - start)
