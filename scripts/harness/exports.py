"""Reads the `#[entry_point]` attributes in hip-runtime/src/api, apart from the build's own reader."""

import re
from typing import NamedTuple

from . import ROOT

# An attribute's arguments, and the name of the next function.
DECLARATION = re.compile(
    r"^#\[entry_point\(([^)]*)\)\](?=.*?^(?:unsafe )?fn (\w+))", re.MULTILINE | re.DOTALL
)


class Export(NamedTuple):
    """One declared name."""

    name: str
    node: str
    # The last digit of each soname that has it.
    majors: str
    # The Rust function that serves it.
    function: str


def parse(arguments: str, function: str) -> Export:
    given = dict(re.findall(r'(\w+) = (\[.*?\]|"[^"]*"|\w+)', arguments))
    majors = "".join(re.findall(r"\d", given.get("sonames", "567")))
    return Export(given.get("name", function), given["node"].strip('"'), majors, function)


def exports() -> list[Export]:
    sources = (path.read_text() for path in (ROOT / "hip-runtime/src/api").rglob("*.rs"))
    found = [parse(*match) for source in sources for match in DECLARATION.findall(source)]
    return sorted(found, key=lambda export: export.name.lower().lstrip("_"))
