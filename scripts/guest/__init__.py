"""What is behind scripts/real-driver: a guest whose own amdgpu.ko drives the simulated PCI GPU.

`debian` fetches qemu and the kernels, `initramfs` packs what the guest boots from, `qemu` describes its
hardware, `machine` starts it and runs commands in it, `suites` runs the harness's cases there, and `cli`
puts them together.
"""

from harness import RELEASE, ROOT

DEVICE = RELEASE / "examples/coxa-pci-gpu"
DOWNLOADS = ROOT / "target/real-driver"


class GuestError(Exception):
    """The guest cannot be made or cannot go on."""
