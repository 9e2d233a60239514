"""Reads hip-runtime/exports.txt."""

from typing import NamedTuple

from . import ROOT


class Export(NamedTuple):
    """One row of the table."""

    name: str
    node: str
    # The last digit of each soname that has it.
    majors: str
    # "yes", "no", "hiprtc", or the function of another name that serves it.
    server: str


def exports() -> list[Export]:
    lines = (ROOT / "hip-runtime/exports.txt").read_text().splitlines()
    return [Export(*line.split()) for line in lines if not line.startswith("#")]
