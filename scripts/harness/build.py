"""Compiles samples and suites with one HIP compiler, incrementally, through ninja."""

import fcntl
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import COXA, ROOT

TESTS = ROOT / "catch-tests"
OUTPUT = ROOT / "target/hip"
GPUS = ["gfx908", "gfx90a", "gfx1030"]
# Programs are built for these apart, since Debian 12's hipcc and device libraries lack most of them.
NEWER_GPUS = ["gfx906", "gfx942", "gfx1100", "gfx1201"]
NEWER_SUFFIX = "-newer"
ALL_GPUS = GPUS + NEWER_GPUS
NEWER_DEVICE_LIBS = Path(os.environ.get("COXA_TEST_DEVICE_LIBS", ROOT / "target/device-libs-6.4.3"))
COMMON = ["-std=c++17", "-Wall", "-Werror", f"-I{TESTS}"]
# hipcc asks the machine for its GPUs unless it is given one, even where it does not matter.
ANY_GPU = ["--offload-arch=gfx908", "-Wno-unused-command-line-argument"]
HOST_ONLY = ["-x", "c++", "-O0", "-D__HIP_PLATFORM_AMD__", "-ffp-contract=off", *ANY_GPU]

# Fixtures include no HIP header, so one clang builds them for the programs of every compiler.
FIXTURE_COMPILER = ["clang++-19", "-x", "hip", "-O2", "-nogpuinc", "-nogpulib", "-fhip-new-launch-api"]
MODULE = ["--offload-device-only", "-c"]
PLUGIN = ["-shared", "-fPIC", "-no-hip-rt"]


def offload(*targets: str) -> list[str]:
    return [f"--offload-arch={target}" for target in targets]


FIXTURES = {
    "module-v4.co": [*MODULE, *offload(*ALL_GPUS), "-mcode-object-version=4"],
    "module-v5.co": [*MODULE, *offload(*ALL_GPUS), "-mcode-object-version=5"],
    "module-v6.co": [*MODULE, *offload(*ALL_GPUS), "-mcode-object-version=6", "-w"],
    "module-mark-2.co": [*MODULE, *offload(*ALL_GPUS), "-mcode-object-version=5", "-DMARK=2"],
    "module-printf.co": [*MODULE, *offload(*ALL_GPUS), "-mprintf-kind=buffered", "-DBUFFERED_PRINTF"],
    "module-compressed.co": [*MODULE, *offload(*ALL_GPUS), "--offload-compress"],
    "module-xnack.co": [
        *MODULE,
        *offload("gfx908:xnack+", "gfx908:xnack-", "gfx90a:xnack+", "gfx90a:xnack-", "gfx1030"),
        *offload("gfx906:xnack+", "gfx906:xnack-", "gfx942:xnack+", "gfx942:xnack-", "gfx1100", "gfx1201"),
    ],
    "module-xnack-on.co": [*MODULE, *offload("gfx908:xnack+", "gfx90a:xnack+")],
    "module-generic.co": [
        *MODULE,
        *offload("gfx9-generic", "gfx10-3-generic", "gfx11-generic", "gfx12-generic"),
        *["-mcode-object-version=6", "-w"],
    ],
    "module-preloaded.co": [
        *MODULE,
        *offload("gfx90a", "gfx942"),
        "-mllvm",
        "-amdgpu-kernarg-preload-count=16",
    ],
    "module-moved.co": [*MODULE, *offload(*ALL_GPUS), "-Xoffload-linker", "--image-base=0x700000000"],
    "module-gfx900.co": [*MODULE, *offload("gfx900")],
    **{f"module-{gpu}.elf": [*MODULE, *offload(gpu), "--no-gpu-bundle-output"] for gpu in ALL_GPUS},
    "plugin.so": [*PLUGIN, *offload(*ALL_GPUS), "-mcode-object-version=4"],
    "plugin-compressed.so": [*PLUGIN, *offload(*ALL_GPUS), "--offload-compress"],
    "plugin-managed.so": [*PLUGIN, *offload(*ALL_GPUS), "-DMANAGED"],
    "plugin-gfx900.so": [*PLUGIN, *offload("gfx900")],
}


@dataclass(frozen=True)
class Program:
    """One executable: a sample, or a Catch2 suite."""

    suite: str
    name: str
    sources: tuple[Path, ...]
    optimisation: str = "-O2"
    packages: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()

    @property
    def is_catch(self) -> bool:
        return self.suite != "samples"

    def suits(self, compiler: str) -> bool:
        """The headers suite tests Coxa's own headers, which other compilers do not use. They also link
        AMD's library, which lacks the call that maps a Vulkan image, and in 5.2 the header for OpenGL."""
        return self.name not in ("headers", "vulkan_image", "opengl") or compiler == "coxa"


def sources_in(directory: Path) -> tuple[Path, ...]:
    return tuple(sorted([*directory.glob("*.cpp"), *directory.glob("*.hip")]))


def programs() -> list[Program]:
    """Everything that can be built."""
    mpi = ("ompi-c",)
    sample_packages = {
        "mpi_halo": mpi,
        "mpi_device_halo": mpi,
        "vulkan_frames": ("vulkan", "libpng"),
        "vulkan_image": ("vulkan",),
    }
    found = [
        Program("samples", source.stem, (source,), packages=sample_packages.get(source.stem, ()))
        for source in sources_in(ROOT / "samples")
    ]
    support = sources_in(TESTS / "support")
    suite_packages = {"vulkan": ("vulkan",), "opengl": ("egl", "gl", "x11")}
    for suite in ("unit", "multiproc", "failures", "headers", "vulkan", "opengl"):
        if own := sources_in(TESTS / suite):
            found.append(Program(suite, suite, own + support, packages=suite_packages.get(suite, ())))
    found.append(Program("hsa", "hsa", sources_in(TESTS / "hsa") + support, libraries=("-lhsa-runtime64",)))
    if own := sources_in(TESTS / "kernels"):
        found += [Program("kernels", f"kernels{level}", own, level) for level in ("-O0", "-O3")]
    return found


def pkg_config(option: str, packages: tuple[str, ...]) -> list[str]:
    if not packages:
        return []
    return shlex.split(subprocess.check_output(["pkg-config", option, *packages], text=True))


def escape(text: object) -> str:
    return str(text).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


class Ninja:
    """One build directory and the steps that fill it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.steps: dict[str, str] = {}

    def add(self, output: str, inputs: list[Path], command: list[str], rule: str = "compile") -> Path:
        line = shlex.join(command).replace("$", "$$")
        self.steps[output] = f"build {output}: {rule} {' '.join(map(escape, inputs))}\n  line = {line}\n"
        return Path(output)

    def run(self, targets: list[str]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        rules = (
            "rule compile\n  command = $line -MD -MF $out.d -o $out\n  depfile = $out.d\n"
            "  description = compile $out\n"
            "rule link\n  command = $line -o $out\n  description = link $out\n"
        )
        with (self.directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self.directory / "build.ninja").write_text(rules + "".join(self.steps.values()))
            command = ["ninja", "--quiet", "-k0", f"-j{len(os.sched_getaffinity(0))}", *targets]
            subprocess.run(command, cwd=self.directory, check=True)


def build_shared() -> Path:
    """Builds what does not depend on the HIP compiler, and returns the object with Catch2's main."""
    ninja = Ninja(OUTPUT / "shared")
    main = TESTS / "main.cpp"
    ninja.add("main.o", [main], ["clang++-19", *COMMON, "-fPIC", "-c", str(main)])
    source = TESTS / "fixtures/module.hip"
    for name, flags in FIXTURES.items():
        ninja.add(name, [source], [*FIXTURE_COMPILER, *COMMON, *flags, str(source)], "link")
    # Only the clang of Debian 12's hipcc still makes version 3, in which a feature is on or off.
    version_3 = [*offload("gfx908:sramecc+:xnack-", "gfx1030"), "-mcode-object-version=3", str(source)]
    ninja.add("module-v3.co", [source], ["clang++-15", *FIXTURE_COMPILER[1:], *MODULE, *version_3], "link")
    source = TESTS / "fixtures/hsa_kernels.hip"
    for gpu in ALL_GPUS:
        flags = [*MODULE, *offload(gpu), "--no-gpu-bundle-output", "-mcode-object-version=4"]
        ninja.add(f"hsa-{gpu}.elf", [source], [*FIXTURE_COMPILER, *COMMON, *flags, str(source)], "link")
    ninja.run([])
    return ninja.directory / "main.o"


def build(compiler: str, wanted: list[Program], newer: bool) -> Path:
    """Builds programs with `coxa cc` or any hipcc-like command, and returns their directory."""
    command = [str(COXA), "cc"] if compiler == "coxa" else [compiler]
    gpus = offload(*(NEWER_GPUS if newer else GPUS))
    if newer and compiler == "coxa":
        subprocess.run([ROOT / "scripts/install-device-libs"], check=True)
        gpus.append(f"--rocm-device-lib-path={NEWER_DEVICE_LIBS}/lib/amdgcn/bitcode")
    suffix = NEWER_SUFFIX if newer else ""
    ninja = Ninja(OUTPUT / Path(compiler).name)
    catch_main = [build_shared()] if any(program.is_catch for program in wanted) else []
    for program in wanted:
        objects = list(catch_main) if program.is_catch else []
        for source in program.sources:
            stem = f"objects/{source.parent.name}/{source.name}"
            if source.suffix == ".hip":
                stem += program.optimisation + suffix
                flags = ["-x", "hip", program.optimisation, *gpus]
            else:
                flags = HOST_ONLY.copy()
            if source.parent.name != "support":
                flags += pkg_config("--cflags", program.packages)
            compile_line = [*command, *COMMON, *flags, "-c", str(source)]
            objects.append(ninja.add(f"{stem}.o", [source], compile_line))
        libraries = ["-lamdhip64", "-pthread", *program.libraries, *pkg_config("--libs", program.packages)]
        link_line = [*command, *ANY_GPU, *map(str, objects), *libraries]
        ninja.add(program.name + suffix, objects, link_line, "link")
    ninja.run([program.name + suffix for program in wanted])
    return ninja.directory
