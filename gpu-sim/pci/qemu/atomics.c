// Preloaded into qemu, to give the guest PCIe atomics.
//
// qemu's root port offers them only if VFIO_DEVICE_GET_INFO says that the device's path to the host
// completes them. It asks that by an ioctl even of a vfio-user device, whose descriptor is -1.

#define _GNU_SOURCE
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// From linux/vfio.h of Linux 6.5, which is newer than Debian 12's.
enum {
  VFIO_DEVICE_GET_INFO = 0x3b6b,
  VFIO_DEVICE_FLAGS_CAPS = 1 << 7,
  VFIO_DEVICE_INFO_CAP_PCI_ATOMIC_COMP = 5,
  VFIO_PCI_ATOMIC_COMP32 = 1 << 0,
  VFIO_PCI_ATOMIC_COMP64 = 1 << 1,
};

struct answer {
  struct {
    uint32_t argsz, flags, num_regions, num_irqs, cap_offset, pad;
  } info;
  struct {
    uint16_t id, version;
    uint32_t next, flags, reserved;
  } capability;
};

int ioctl(int fd, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (fd != -1 || request != VFIO_DEVICE_GET_INFO) {
    return syscall(SYS_ioctl, fd, request, argument);
  }

  const struct answer answer = {
      .info = {.argsz = sizeof answer, .flags = VFIO_DEVICE_FLAGS_CAPS, .cap_offset = sizeof answer.info},
      .capability = {.id = VFIO_DEVICE_INFO_CAP_PCI_ATOMIC_COMP,
                     .version = 1,
                     .flags = VFIO_PCI_ATOMIC_COMP32 | VFIO_PCI_ATOMIC_COMP64},
  };
  // A caller whose buffer is too small is told the size, and asks again.
  uint32_t* argsz = argument;
  if (*argsz < sizeof answer) {
    *argsz = sizeof answer;
  } else {
    memcpy(argument, &answer, sizeof answer);
  }
  return 0;
}
