"""The command lines of qemu and of the device, for a choice of hardware."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

from . import DEVICE, debian

RAM = "6G"
SMALL_BAR_MIB = 256
# With no sign of a hypervisor, the driver takes the paths that it takes on a real machine. The other
# features are off since qemu emulates them more slowly than their absence.
CPU = "max,hypervisor=off,la57=off,erms=off,fsrm=off,fsrs=off,fsrc=off,fzrm=off"
KERNEL_ARGUMENTS = [
    # The console shows warnings and worse, and an oops ends the guest.
    *("console=ttyS0", "loglevel=5", "oops=panic", "panic=-1"),
    # These only save time.
    *("mitigations=off", "cryptomgr.notests"),
    # A busy host stops the guest's CPU for long enough to upset its checks of clocks and of lockups.
    *("tsc=reliable", "no_timer_check", "nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1"),
]
# How long qemu waits for the device to answer an access.
DEVICE_TIMEOUT_MS = 120_000


@dataclass(frozen=True)
class Card:
    """A GPU that the device can be."""

    # As the device's command line has it.
    name: str
    title: str
    target: str
    has_xgmi: bool
    # What a guest has unless it is told otherwise.
    count: int
    vram_mib: int


CARDS = {
    card.name: card
    for card in (
        Card("mi100", "MI100", "gfx908", has_xgmi=True, count=2, vram_mib=32768),
        Card("rx6800xt", "RX 6800 XT", "gfx1030", has_xgmi=False, count=1, vram_mib=16384),
    )
}


@dataclass(frozen=True)
class Hardware:
    """What the guest has."""

    card: Card
    gpus: int
    hive: bool
    iommu: bool
    small_bar: bool
    atomics: bool
    cpus: int
    vram_mib: int

    def __str__(self) -> str:
        features = {
            "hive": self.hive,
            "IOMMU": self.iommu,
            "small BAR": self.small_bar,
            "no atomics": not self.atomics,
            f"{self.cpus} CPUs": self.cpus > 1,
        }
        present = [name for name, is_there in features.items() if is_there]
        return ", ".join([f"{self.gpus} {self.card.title}", *present])

    def sockets(self, directory: Path) -> list[Path]:
        return [directory / f"gpu{index}" for index in range(self.gpus)]


def device_command(hardware: Hardware, directory: Path, log: str) -> list[str]:
    command = [str(DEVICE), "serve", f"--gpu={hardware.card.name}"]
    command += [f"--vram-mib={hardware.vram_mib}", f"--log={log}"]
    if hardware.hive:
        command.append("--hive")
    if hardware.small_bar:
        command.append(f"--bar-mib={SMALL_BAR_MIB}")
    if not hardware.atomics:
        command.append("--no-atomics")
    return [*command, *map(str, hardware.sockets(directory))]


def launcher(hardware: Hardware, directory: Path) -> list[str]:
    """qemu is of a newer Debian than the host may be, so it runs under its own loader."""
    usr = debian.qemu() / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    command = ["env", f"QEMU_MODULE_DIR={libraries}/qemu"]
    command += [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
    if hardware.atomics:
        shim = directory / "atomics.so"
        source = ROOT / "gpu-sim/pci/qemu/atomics.c"
        subprocess.run(["cc", "-O2", "-Wall", "-shared", "-fPIC", source, "-o", shim], check=True)
        command += ["--preload", str(shim)]
    return [
        *command,
        f"{usr}/bin/qemu-system-x86_64",
        "-L",
        f"{usr}/share/qemu",
        "-L",
        f"{usr}/share/seabios",
    ]


def shared_directory(tag: str, path: Path, *options: str) -> list[str]:
    settings = ["local", f"mount_tag={tag}", "security_model=none", "multidevs=remap", *options]
    return ["-virtfs", ",".join([*settings, f"path={str(path).replace(',', ',,')}"])]


def qemu_command(hardware: Hardware, kernel: Path, directory: Path, kernel_arguments: list[str]) -> list[str]:
    """The guest's console goes to a file in `directory`, and its second serial port is qemu's stdio."""
    command = launcher(hardware, directory)
    command += ["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-accel", "tcg", "-cpu", CPU, "-smp", str(hardware.cpus)]
    command += ["-machine", "q35,memory-backend=ram"]
    command += ["-object", f"memory-backend-memfd,id=ram,size={RAM},share=on"]
    command += ["-serial", f"file:{directory}/console", "-serial", "stdio"]
    arguments = [*KERNEL_ARGUMENTS, *kernel_arguments]
    if hardware.iommu:
        command += ["-device", "intel-iommu,caching-mode=on,intremap=off"]
        arguments.append("intel_iommu=on")
    command += shared_directory("host", Path("/"), "readonly=on")
    command += shared_directory("shared", directory / "shared")
    for index, socket in enumerate(hardware.sockets(directory)):
        gpu = {
            "driver": "vfio-user-pci",
            "bus": f"port{index}",
            "rombar": 0,
            "x-msg-timeout": DEVICE_TIMEOUT_MS,
            "socket": {"type": "unix", "path": str(socket)},
        }
        command += ["-device", f"pcie-root-port,id=port{index},chassis={index},hotplug=off"]
        command += ["-device", json.dumps(gpu)]
    image = next(kernel.rglob("vmlinuz*"))
    return [
        *command,
        "-kernel",
        str(image),
        "-initrd",
        f"{directory}/initramfs",
        "-append",
        " ".join(arguments),
    ]
