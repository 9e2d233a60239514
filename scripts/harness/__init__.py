"""The harness behind scripts/suites.

`build` compiles the programs, `cases` says what there is to run and where, `run` runs one case in a
process of its own, and `cli` puts them together.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release"
COXA = RELEASE / "coxa"
