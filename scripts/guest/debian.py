"""Unpacks qemu, busybox and the kernels from the Debian archive that this machine uses.

It needs no root, and leaves the system's packages and lists as they are.
"""

import fcntl
import getpass
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import DOWNLOADS, GuestError

# Each Linux release, and the suite whose standard kernel it is.
KERNEL_SUITES = {"6.1": "bookworm", "6.12": "trixie", "newest": "sid"}
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def archive() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    addresses = subprocess.check_output(query, text=True).split()
    if not addresses:
        raise GuestError("apt knows no Debian archive; run apt-get update")
    return addresses[0]


class Apt:
    """An apt that sees some suites, and believes that nothing is installed."""

    def __init__(self, state: Path, suites: list[str]) -> None:
        self.packages = state / "archives"
        for directory in (state / "lists/partial", self.packages / "partial", state / "empty"):
            directory.mkdir(parents=True)
        sources = state / "sources.list"
        sources.write_text("".join(f"deb [signed-by={KEYRING}] {archive()} {name} main\n" for name in suites))
        settings = {
            "Dir::Etc::SourceList": sources,
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state,
            "Dir::Cache::archives": self.packages,
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Debug::NoLocking": "true",
        }
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.get("update", "--error-on=any")

    def get(self, *arguments: str) -> None:
        subprocess.run(["apt-get", "-qq", *self.options, *arguments], cwd=self.packages, check=True)

    def dependencies(self, package: str) -> list[str]:
        listing = subprocess.check_output(["apt-cache", *self.options, "depends", package], text=True)
        return re.findall(r"Depends: (\S+)", listing)


def unpacked(name: str, suites: list[str], download: Callable[[Apt], None]) -> Path:
    """The directory `name`, which holds what `download` fetches. It appears whole or not at all."""
    directory = DOWNLOADS / name
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with (DOWNLOADS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if directory.exists():
            return directory
        print(f"Fetching {name} from Debian's {suites[-1]}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as temporary:
            apt = Apt(Path(temporary), suites)
            download(apt)
            tree = Path(temporary) / "tree"
            for package in apt.packages.glob("*.deb"):
                subprocess.run(["dpkg-deb", "-x", package, tree], check=True)
            shutil.move(tree, directory)
    return directory


def qemu() -> Path:
    """A qemu that has vfio-user, with every library that it needs, down to the loader."""

    def download(apt: Apt) -> None:
        options = ["--yes", "--download-only", "--no-install-recommends", "-t", "trixie-backports"]
        apt.get(*options, "install", "qemu-system-x86")

    return unpacked("qemu", ["trixie", "trixie-backports"], download)


def busybox() -> Path:
    return (
        unpacked("busybox", ["bookworm"], lambda apt: apt.get("download", "busybox-static")) / "bin/busybox"
    )


def kernel(release: str) -> Path:
    """The image and the modules of one of `KERNEL_SUITES`."""

    def download(apt: Apt) -> None:
        image = next(name for name in apt.dependencies("linux-image-amd64") if name.startswith("linux-image"))
        # Newer kernels keep their files in two further packages.
        parts = [name for name in apt.dependencies(image) if re.match("linux-(binary|modules)-", name)]
        apt.get("download", image, *parts)

    return unpacked(f"linux-{release}", [KERNEL_SUITES[release]], download)
