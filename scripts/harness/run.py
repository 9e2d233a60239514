"""Runs one case in a process group of its own, and judges it."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .cases import AMD_6_LIBRARIES, Case, Setup

# The status by which a program says that the machine lacks what it needs, as in Automake.
SKIP_STATUS = 77
# That of a run in which `--check` has found a bug.
BUG_STATUS = 70


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    """What became of one case on one setup."""

    case: Case
    setup: Setup
    verdict: Verdict
    reason: str
    command: str
    output: str
    seconds: float


def wrong_library(loader_logs: Path, setup: Setup) -> str:
    """Both runtimes work on the simulator, so the loader's log has to show which one answered."""
    text = "".join(log.read_text(errors="replace") for log in loader_logs.glob("ld.*"))
    loaded = {
        Path(path).resolve()
        for path in re.findall(r"calling init: (.*/lib(?:amdhip64|hsa-runtime64)[^/\n]*)", text)
    }
    # Coxa opens Debian 12's runtime for the hiprtc inside it.
    by_coxa = r"file=(/\S*/libamdhip64\S*) \[0\];  dynamically loaded by \S*/libcoxa\.so"
    loaded -= {Path(path).resolve() for path in re.findall(by_coxa, text)}
    if not loaded:
        return "no runtime was loaded"
    allowed = [directory.resolve() for directory in setup.library_dirs()]
    strays = [path for path in loaded if not any(map(path.is_relative_to, allowed))]
    return f"the wrong library answered: {strays[0]}" if strays else ""


def judge(case: Case, status: int | None, output: str) -> tuple[Verdict, str]:
    if status is None:
        return Verdict.FAILED, "timed out"
    if status == SKIP_STATUS:
        return Verdict.SKIPPED, output.strip().rpartition("\n")[2]
    if status != 0:
        return Verdict.FAILED, f"exit status {status}"
    if "FAILED" in output:
        return Verdict.FAILED, "a child process failed"
    if "No test cases matched" in output or "No tests ran" in output:
        return Verdict.FAILED, f"{case.program.name} has no such case"
    if printed := re.search(case.must_print, output):
        return Verdict.PASSED, printed[0]
    return Verdict.FAILED, f"it printed nothing like {case.must_print!r}"


def variables_for(scratch: Path) -> dict[str, str]:
    """What a case needs in its environment. The loader leaves its logs in `scratch`."""
    return {
        "COXA_TEST_ROCM6": str(AMD_6_LIBRARIES.parent),
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": str(scratch / "ld"),
    }


def judge_with_loader(
    case: Case, setup: Setup, status: int | None, output: str, loader_logs: Path
) -> tuple[Verdict, str]:
    if "bug" in case.tags and "--check" in setup.sim_options:
        if status == 0:
            return Verdict.FAILED, "--check has not found its bug"
        status = 0 if status == BUG_STATUS else status
    verdict, reason = judge(case, status, output)
    if verdict is not Verdict.FAILED and (stray := wrong_library(loader_logs, setup)):
        return Verdict.FAILED, stray
    return verdict, reason


def run(case: Case, setup: Setup, timeout: float) -> Result:
    launcher = setup.launcher(case.program, case.tag_words("sim"))
    command = [*launcher, *case.wrapper, str(case.program), *case.arguments]
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="coxa-case-") as name, tempfile.TemporaryFile() as log:
        scratch = Path(name)
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=scratch,
            env={**os.environ, **variables_for(scratch)},
            start_new_session=True,
        )
        status = None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        output = log.read().decode(errors="replace")
        verdict, reason = judge_with_loader(case, setup, status, output, scratch)
    return Result(case, setup, verdict, reason, shlex.join(command), output, time.monotonic() - start)
