// rocm-smi's library must list the GPUs that HIP has, at the same PCI addresses.
#include <hip/hip_runtime_api.h>
#include <stdio.h>

int rsmi_init(uint64_t flags);
int rsmi_num_monitor_devices(uint32_t* count);
int rsmi_dev_pci_id_get(uint32_t device, uint64_t* address);

int main(void) {
  uint32_t listed = 0;
  int count = 0, same = 0;
  if (rsmi_init(0) || rsmi_num_monitor_devices(&listed) || hipGetDeviceCount(&count)) return 1;
  for (int device = 0; device < count; device++) {
    uint64_t address;
    int bus;
    if (rsmi_dev_pci_id_get(device, &address)) return 1;
    if (hipDeviceGetAttribute(&bus, hipDeviceAttributePciBusId, device)) return 1;
    same += (address >> 8 & 0xff) == bus;
  }
  printf("it lists %u GPUs, and %d of HIP's %d\n", listed, same, count);
  return listed != count || same != count;
}
