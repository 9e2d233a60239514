"""The harness behind scripts/suites, and what the other Python scripts share.

`build` compiles the programs, `cases` says what there is to run and where, `run` runs one case in a
process of its own, `sweep` repeats one with failures, and `cli` puts them together.
"""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release"
COXA = RELEASE / "coxa"
SID = str(ROOT / "scripts/debian-sid")


def shell(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True)


def conclude(checks: list[list[str]]) -> int:
    """Prints the problems that each check found, and the totals. Returns the exit status."""
    for problems in checks:
        for problem in problems:
            print(f"FAILED: {problem}")
    failed = sum(map(bool, checks))
    print(f"{len(checks) - failed} passed, {failed} failed")
    return 1 if failed else 0
