"""What the lists of clients share: where their files go, and how they are unpacked."""

import functools
from pathlib import Path

from harness import ROOT, shell
from harness.cases import Case, Setup

Run = tuple[Case, Setup]

SOURCES = ROOT / "catch-tests/clients"
CLIENTS = ROOT / "target/clients"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


@functools.cache
def unpack(suite: str, *packages: str) -> Path:
    shell(ROOT / "scripts/unpack-debian", suite, CLIENTS / suite, *packages)
    return CLIENTS / suite


def on(machine: str, *cases: Case) -> list[Run]:
    return [(case, Setup("coxa", machine, "6.12", ())) for case in cases]
