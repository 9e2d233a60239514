"""Runs a case once for each step at which the simulator can make something fail."""

import dataclasses
import re

from .cases import Setup
from .run import Result

INJECTIONS = {"fail-ioctl": "ioctls", "reset-at-ioctl": "ioctls", "reset-at-packet": "packets"}


def swept_setups(undisturbed: Result) -> list[Setup]:
    """A case tagged [sweep] prints how many steps it took, as in "to sweep: 90 ioctls, 12 packets"."""
    setup, setups = undisturbed.setup, []
    for injection, unit in INJECTIONS.items():
        steps = re.search(rf"to sweep:.* (\d+) {unit}", undisturbed.output)
        if steps is None:
            raise ValueError(f"{undisturbed.case.name} did not say how many {unit} it took")
        for step in range(1, int(steps[1]) + 1):
            options = (*setup.sim_options, "--inject", f"{injection}:{step}")
            setups.append(dataclasses.replace(setup, sim_options=options))
    return setups
