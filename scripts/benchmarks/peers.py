"""The releases of AMD's runtime that Coxa is compared with."""

from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, SID
from harness.cases import AMD_6_LIBRARIES


@dataclass(frozen=True)
class Peer:
    version: str
    soname: str
    libraries: Path
    # The command that fetches it.
    install: tuple[str, ...]
    # The words before a command that runs on either runtime, so that both have one C library.
    system: tuple[str, ...] = ()


PEERS = {
    peer.version: peer
    for peer in [
        Peer(
            "7.2.4",
            "libamdhip64.so.7",
            Path("/usr/lib/x86_64-linux-gnu"),
            (SID, "get", "libamdhip64-7", "valgrind"),
            (SID, "run"),
        ),
        Peer("6.3.3", "libamdhip64.so.6", AMD_6_LIBRARIES, (str(ROOT / "scripts/install-amd-runtime"),)),
    ]
}
