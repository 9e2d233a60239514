"""What the Python clients share: a list of checks, and a comparison with NumPy's result."""

# mypy: disable-error-code="import-not-found"
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
random = np.random.default_rng(0)


def assert_close(actual: Array, expected: Array, tolerance: float = 1e-4) -> None:
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def run(checks: Sequence[Callable[[], None]]) -> None:
    """Runs the checks that the command line names, or all. The first that fails ends the program."""
    by_name = {check.__name__: check for check in checks}
    chosen = sys.argv[1:] or list(by_name)
    for name in chosen:
        start = time.monotonic()
        by_name[name]()
        print(f"{name} is right ({time.monotonic() - start:.1f} s)", flush=True)
    print(f"{len(chosen)} checks passed")
