"""What there is to run, and which cases apply to which machine and runtime."""

import functools
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from . import COXA, RELEASE, ROOT
from .build import NEWER_SUFFIX, Program

PRESETS = ("rx6800xt", "2xmi100", "mi250x")
NEWER_PRESETS = ("radeonvii", "mi300x", "rx7900xtx", "rx9070xt")
NOT_ON_LINUX_6_1 = ("gfx942", "gfx1201")
AMD_6_LIBRARIES = Path(os.environ.get("COXA_TEST_ROCM6", ROOT / "target/rocm-6.3.3")) / "lib"


class SampleRun(NamedTuple):
    """One way to run a sample."""

    suffix: str = ""
    wrapper: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


MPIRUN = str(ROOT / "catch-tests/mpi/mpirun-on")
WITH_RADEONSI = str(ROOT / "catch-tests/opengl/with-radeonsi")
# The others need nothing special. AMD's runtime has no IPC by mainline ioctls, and no external semaphores.
SAMPLE_RUNS = {
    "ipc": [SampleRun(tags=("coxa",))],
    # Debian 12's UCX has no ROCm. scripts/check-hsa-clients runs it with a newer one.
    "mpi_device_halo": [],
    "mpi_halo": [
        SampleRun(" on one machine", (MPIRUN, "one-machine"), tags=("coxa",)),
        SampleRun(" on two machines", (MPIRUN, "two-machines"), tags=("coxa", "gfx908", "simulated")),
    ],
    "vulkan_image": [SampleRun(tags=("coxa", "gfx906", "gfx1030", "gfx1100"))],
    "vulkan_frames": [
        SampleRun(tags=("coxa", "gfx906", "gfx1030", "gfx1100")),
        SampleRun(" for 10,000 frames", arguments=("10000",), tags=("coxa", "gfx1030", "long")),
    ],
}


@functools.cache
def major_of(program: Path) -> int:
    """The version in the soname of the libamdhip64 that a program links, or 0."""
    needed = re.search(
        r"libamdhip64\.so\.(\d+)", subprocess.check_output(["readelf", "-d", program], text=True)
    )
    return int(needed[1]) if needed else 0


@functools.cache
def gpus_of(machine: str) -> list[str]:
    """The processors that a program finds there, such as gfx908."""
    simulated = [] if machine == "real" else ["--sim", machine]
    info = subprocess.run([COXA, "info", "--json", *simulated], stdout=subprocess.PIPE, check=False)
    if info.returncode:
        sys.exit(info.returncode)
    return [gpu["target"].partition(":")[0] for gpu in json.loads(info.stdout)["gpus"]]


@dataclass(frozen=True)
class Setup:
    """A runtime on a machine. The machine "real" stands for this computer's own GPUs."""

    runtime: str
    machine: str
    kernel: str
    sim_options: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.runtime, Path(self.machine).stem, self.kernel, *self.sim_options])

    def has_gpu(self, gpu: str) -> bool:
        return gpu in gpus_of(self.machine)

    def may_be_upset(self) -> bool:
        """Whether a case may have its driver evict memory and reset GPUs."""
        return False

    def exists(self) -> bool:
        return self.kernel != "6.1" or not any(map(self.has_gpu, NOT_ON_LINUX_6_1))

    def library_dirs(self) -> list[Path]:
        """Where the libamdhip64 that answers must come from."""
        return [RELEASE] if self.runtime == "coxa" else [AMD_6_LIBRARIES, Path("/usr/lib")]

    def launcher(self, program: Path, case_options: list[str]) -> list[str]:
        """The words that go before a program's own command."""
        simulated = [self.machine, "--kernel", self.kernel, *self.sim_options, *case_options]
        if self.runtime == "coxa":
            return [str(COXA), "run", *([] if self.machine == "real" else ["--sim", *simulated]), "--"]
        machine = [] if self.machine == "real" else [str(COXA), "sim", *simulated, "--"]
        from_conda = [f"LD_LIBRARY_PATH={AMD_6_LIBRARIES}"] if major_of(program) == 6 else []
        # By default 6.3.3 keeps a graph's arguments in VRAM with no flush, which the checks report.
        is_checked = self.machine != "real" and "--no-checks" not in simulated
        return [*machine, "env", *["DEBUG_CLR_GRAPH_PACKET_CAPTURE=0"] * is_checked, *from_conda]


@dataclass(frozen=True)
class Case:
    """One process to run. docs/contributing.md says what the tags mean."""

    name: str
    program: Path
    arguments: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()
    wrapper: tuple[str, ...] = ()
    # A regular expression, for programs that can succeed without having done anything.
    must_print: str = ""

    def tag_words(self, key: str) -> list[str]:
        """The words after `key` in a tag such as [sim --inject hang]."""
        return [word for tag in self.tags if tag.split()[0] == key for word in tag.split()[1:]]

    def reason_to_leave_out(self, setup: Setup) -> str:
        """Why it does not run there, or nothing if it does."""
        runtimes = self.tags & {"coxa", "amd"}
        kernels = self.tag_words("linux")
        gpus = sorted(tag for tag in self.tags if tag.startswith("gfx"))
        sim_options = self.tag_words("sim")
        if runtimes and setup.runtime not in runtimes:
            return "it is for the other runtime"
        if "no-gpu" in self.tags and setup.machine != "none":
            return "it needs a machine with no GPU"
        if "no-gpu" not in self.tags and setup.machine == "none":
            return "it needs a GPU"
        if gpus and not any(map(setup.has_gpu, gpus)):
            return f"it needs {' or '.join(gpus)}"
        if "guest" in self.tags and not sim_options and not setup.may_be_upset():
            return "it needs scripts/real-driver"
        if sim_options and setup.machine == "real" and not ("guest" in self.tags and setup.may_be_upset()):
            return f"it needs the simulator's {' '.join(sim_options)}"
        if "simulated" in self.tags and setup.machine == "real":
            return "it needs the simulator"
        if "preset" in self.tags and setup.machine not in PRESETS + NEWER_PRESETS:
            return "it knows the figures of the presets only"
        if kernels and setup.kernel not in kernels:
            return f"it is for Linux {' or '.join(kernels)}"
        if "--check" in setup.sim_options and ("no-check" in self.tags or "--no-execute" in sim_options):
            return "--check changes what it tests"
        if "not-amd-5" in self.tags and setup.runtime == "amd" and major_of(self.program) == 5:
            return "AMD's 5.2.3 lacks what it tests"
        return ""

    def applies_to(self, setup: Setup) -> bool:
        return not self.reason_to_leave_out(setup)


def catch_cases(label: str, executable: Path) -> list[Case]:
    """Asks a suite for its cases. Listing them needs some libamdhip64, but no GPU."""
    libraries = os.pathsep.join([str(RELEASE), str(AMD_6_LIBRARIES)])
    environment = {**os.environ, "LD_LIBRARY_PATH": libraries}
    listing = subprocess.check_output([executable, "--list-cases"], text=True, env=environment)
    cases = []
    for line in listing.splitlines():
        name, *tags = line.split("\t")
        exact_name = re.sub(r'([\\,\[\]*"~])', r"\\\1", name)
        cases.append(Case(f"{label}: {name}", executable, (exact_name,), frozenset(tags)))
    return cases


def opengl_cases(case: Case) -> list[Case]:
    """One for each kind of context. GLX's has Debian 12's own Mesa, which is older than RDNA 4."""
    egl, glx = (
        replace(case, name=f"{case.name} ({kind})", wrapper=(WITH_RADEONSI, kind)) for kind in ("egl", "glx")
    )
    glx = replace(glx, tags=case.tags - {"gfx1201"})
    return [glx] if "glx" in case.tags else [egl, glx]


def cases_of(program: Program, directory: Path, newer: bool) -> list[Case]:
    executable = directory / (program.name + NEWER_SUFFIX * newer)
    label = f"{directory.name} {program.name}"
    if program.suite == "opengl":
        subprocess.run([ROOT / "scripts/install-mesa"], check=True)
        return [variant for case in catch_cases(label, executable) for variant in opengl_cases(case)]
    if program.is_catch:
        return catch_cases(label, executable)
    return [
        Case(
            f"{directory.name} samples: {program.name}{suffix}",
            executable,
            arguments,
            frozenset(tags),
            wrapper,
        )
        for suffix, wrapper, arguments, tags in SAMPLE_RUNS.get(program.name, [SampleRun()])
    ]
