"""What measuring other people's programs takes: their files, and the runtime's share of their work."""

import functools
import re

from clients import machine_learning
from harness import SID, shell

from .callgrind import instructions_in

IS_HIP = re.compile(r"libamdhip64|libcoxa\.so")


@functools.cache
def install() -> tuple[str, ...]:
    """Fetches them all, and returns the variables with which Python finds CuPy."""
    shell(SID, "get", "librccl1", "librocblas5", f"libpython{machine_learning.PYTHON_VERSION}")
    shell(SID, "run", "sh", "-c", "echo 127.0.0.1 localhost > /etc/hosts")
    machine_learning.cupy()
    machine_learning.llama_model()
    return machine_learning.python_settings()


def runtime_instructions_in(dump: str) -> int:
    """Those inside the HIP calls of a callgrind dump, less the simulator's and those of spinning."""
    if "\nthread: 1\n" not in dump:
        return instructions_in(dump)
    everything, in_calls = 0, 0
    in_hip, calls_hip, is_call = False, False, False
    for line in dump.splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            in_hip = calls_hip = bool(IS_HIP.search(value))
        elif key == "cob":
            calls_hip = bool(IS_HIP.search(value))
        elif key == "calls":
            is_call = True
        elif (cost := re.fullmatch(r"\d+ (\d+)", line)) and int(cost[1]) < 2**63:
            if not is_call:
                everything += int(cost[1])
            elif calls_hip and not in_hip:
                in_calls += int(cost[1])
            is_call, calls_hip = False, in_hip
        elif cost:
            is_call, calls_hip = False, in_hip
    return in_calls - (everything - instructions_in(dump))
