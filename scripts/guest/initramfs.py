"""Packs what the guest needs until it sees the host's files: busybox, modules and firmware."""

import lzma
import re
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import BinaryIO

from . import DEVICE, debian

HERE = Path(__file__).parent
# The video blocks and error reporting are off.
AMDGPU_OPTIONS = "ip_block_mask=0x7f ras_enable=0"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay", "amdgpu")


class Archive:
    """A cpio archive in the "newc" format, which is the one that Linux unpacks."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.entries = 0

    def add(self, name: str, mode: int, data: bytes = b"") -> None:
        self.entries += 1
        # The inode, mode, owner, group, links, time, size, four device numbers, name's size and checksum.
        fields = (self.entries, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), data):
            self.file.write(part + bytes(-len(part) % 4))

    def add_file(self, name: str, data: bytes) -> None:
        self.add(name, stat.S_IFREG | 0o755, data)


def module_name(text: str) -> str:
    return text.partition(".")[0].replace("-", "_")


def modules_in_order(kernel: Path) -> dict[str, bytes]:
    """Each of `MODULES`, after those that it depends on. One that has no file is built into the kernel."""
    files = {module_name(path.name): path for path in kernel.rglob("*.ko*") if path.is_file()}
    found: dict[str, bytes] = {}

    def visit(name: str) -> None:
        if name in found or name not in files:
            return
        data = files[name].read_bytes()
        if files[name].suffix == ".xz":
            data = lzma.decompress(data)
        for dependencies in re.findall(rb"\0depends=([\w,-]+)\0", data):
            for dependency in dependencies.decode().split(","):
                visit(module_name(dependency))
        found[name] = data

    for name in MODULES:
        visit(name)
    return found


def write(path: Path, kernel: Path, amdgpu_options: list[str]) -> None:
    with path.open("wb") as file, tempfile.TemporaryDirectory(dir=path.parent) as firmware:
        archive = Archive(file)
        for directory in ("bin", "modules", "lib", "lib/firmware", "lib/firmware/amdgpu"):
            archive.add(directory, stat.S_IFDIR | 0o755)
        archive.add_file("bin/busybox", debian.busybox().read_bytes())
        for script in ("init", "agent"):
            archive.add_file(script, (HERE / script).read_bytes())

        subprocess.run([DEVICE, "firmware", firmware], check=True)
        for blob in Path(firmware).iterdir():
            archive.add_file(f"lib/firmware/amdgpu/{blob.name}", blob.read_bytes())

        order = ""
        for name, data in modules_in_order(kernel).items():
            archive.add_file(f"modules/{name}.ko", data)
            options = [AMDGPU_OPTIONS, *amdgpu_options] if name == "amdgpu" else []
            order += " ".join([f"{name}.ko", *options]) + "\n"
        archive.add_file("modules/order", order.encode())
        archive.add("TRAILER!!!", 0)
