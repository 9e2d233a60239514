"""A running guest: starts it, runs commands in it, watches its kernel, and takes it all away again."""

import contextlib
import ctypes
import functools
import math
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harness import RELEASE, ROOT

from . import DEVICE, GuestError, debian, initramfs, qemu

# Where the guest has the directory that it shares with the host, and an empty one for each command.
SHARED = Path("/run/guest/shared")
SCRATCH = Path("/run/guest/scratch/job")
# The host's environment stays outside, but for these.
PASSED_VARIABLES = re.compile(r"HOME|LANG|(COXA|HIP|HSA|ROCR|AMD|GPU|CUDA)_.*")
# What fails a run: the kernel's warnings and oopses, a GPU's stray DMA, and the device's broken rules.
COMPLAINT = re.compile(r"WARNING: |BUG: |Oops|Call Trace:|Kernel panic|DMAR: .*fault|coxa-pci-gpu: ")
# qemu says this of each GPU, which has no interrupt for PCIe errors.
HARMLESS = re.compile(r".*Could not enable error recovery for the device\n")
# How long a command that has been killed may take to go, before the guest is taken for stuck.
GRACE_SECONDS = 60
POLL_SECONDS = 0.1
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Settings:
    """All that is fixed when a guest boots."""

    kernel: str
    hardware: qemu.Hardware
    amdgpu_options: list[str]
    # The device's log level. With any but "off", the kernel's log is shown too.
    log: str


@dataclass(frozen=True)
class Outcome:
    """What became of a command."""

    # None if it ran out of time.
    status: int | None
    # What the kernel and the device said meanwhile.
    log: str

    def complaint(self) -> str:
        return next((line for line in self.log.splitlines() if COMPLAINT.search(line)), "")


class Tail:
    """Reads a file that is still being written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        path.write_bytes(b"")

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            data = file.read()
        self.offset += len(data)
        return data


@functools.cache
def build_device() -> None:
    command = ["cargo", "build", "--quiet", "--release", "--package", "gpu-sim-pci", "--example", DEVICE.name]
    subprocess.run(command, cwd=ROOT, check=True)


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@contextlib.contextmanager
def started(command: list[str], errors: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """A process that ends with the block, or with this one if that is killed."""
    with subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        start_new_session=True,
        preexec_fn=die_with_parent,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Guest:
    """A guest that runs one command at a time, as root, among the host's files. `agent` is its other end."""

    def __init__(self, settings: Settings, stack: contextlib.ExitStack, limit: float) -> None:
        """Boots it. It lasts as long as `stack`, and for at most `limit` seconds."""
        build_device()
        kernel = debian.kernel(settings.kernel)
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coxa-guest-")))
        self.shared = directory / "shared"
        self.shared.mkdir()
        self.is_verbose = settings.log != "off"
        self.logs = [Tail(directory / "console"), Tail(directory / "errors")]
        self.log = ""
        initramfs.write(directory / "initramfs", kernel, settings.amdgpu_options)
        command = qemu.qemu_command(settings.hardware, kernel, directory, ["loglevel=7"] * self.is_verbose)

        self.deadline = time.monotonic() + limit
        errors = stack.enter_context((directory / "errors").open("ab"))
        device_command = qemu.device_command(settings.hardware, directory, settings.log)
        self.device = stack.enter_context(started(device_command, errors))
        while not settings.hardware.sockets(directory)[-1].exists():
            self.check_device()
            time.sleep(POLL_SECONDS)
        self.qemu = stack.enter_context(started(command, errors))

        gpus, self.release = self.answer(self.deadline).split()
        if int(gpus) != settings.hardware.gpus:
            raise self.failure(f"the driver took {gpus} of {settings.hardware.gpus} GPUs")
        if COMPLAINT.search(self.log):
            raise self.failure("the kernel or the device complained during the boot")

    def read_logs(self) -> None:
        for tail in self.logs:
            text = tail.read().decode(errors="replace").replace("\r", "")
            text = HARMLESS.sub("", text)
            self.log += text
            if self.is_verbose:
                sys.stderr.write(text)

    def failure(self, what: str) -> GuestError:
        self.read_logs()
        return GuestError(f"{what}\n{self.log}".rstrip())

    def check_device(self) -> None:
        # It ends with 0 when qemu has, which is reported for itself.
        if self.device.poll():
            raise self.failure(f"the device ended with status {self.device.returncode}")
        if time.monotonic() > self.deadline:
            raise self.failure("the guest has reached its limit of time (--limit)")

    def answer(self, deadline: float, meanwhile: Callable[[], None] = lambda: None) -> str:
        """Waits for the agent's next line."""
        assert self.qemu.stdout
        line = b""
        while not line.endswith(b"\n"):
            self.check_device()
            if time.monotonic() > deadline:
                raise self.failure("the guest is stuck")
            if select.select([self.qemu.stdout], [], [], POLL_SECONDS)[0]:
                data = os.read(self.qemu.stdout.fileno(), 4096)
                if not data:
                    raise self.failure("the guest has stopped")
                line += data
            self.read_logs()
            meanwhile()
        return line.decode()

    def run(
        self,
        command: list[str],
        directory: Path,
        variables: dict[str, str],
        timeout: float,
        stdout: IO[bytes],
        stderr: IO[bytes],
    ) -> Outcome:
        """Runs a command in `directory`, and passes on its output as that comes."""
        environment = {name: value for name, value in os.environ.items() if PASSED_VARIABLES.fullmatch(name)}
        environment["PATH"] = f"{RELEASE}:{os.environ.get('PATH', os.defpath)}"
        # It tells the cases that they may upset the driver.
        environment["COXA_TEST_GUEST"] = "1"
        assignments = [f"{name}={value}" for name, value in (environment | variables).items()]
        words = [
            "timeout",
            "-s",
            "KILL",
            str(math.ceil(timeout)),
            "/usr/bin/env",
            "-i",
            *assignments,
            *command,
        ]
        errors = "&1" if stderr is stdout else f"> {SHARED}/stderr"
        (self.shared / "job").write_text(
            f"exec < /dev/null >> {SHARED}/stdout 2>{errors}\n"
            f"cd {shlex.quote(str(directory))} && exec {shlex.join(words)}\n"
        )
        streams = [(Tail(self.shared / "stdout"), stdout), (Tail(self.shared / "stderr"), stderr)]

        def pass_on_output() -> None:
            for tail, stream in streams:
                stream.write(tail.read())
                stream.flush()

        assert self.qemu.stdin
        self.log = ""
        end = time.monotonic() + timeout
        self.qemu.stdin.write(b"\n")
        status = int(self.answer(end + GRACE_SECONDS, pass_on_output))
        timed_out = status == 128 + signal.SIGKILL and time.monotonic() >= end
        return Outcome(None if timed_out else status, self.log)
