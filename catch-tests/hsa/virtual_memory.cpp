// Reserved addresses, dma-bufs and SVM.
#include <unistd.h>

#include "hsa_test.h"

// Debian 12's header is older than these calls.
extern "C" {
struct PhysicalMemory {
  uint64_t handle;
};
struct Access {
  int permissions;
  hsa_agent_t agent;
};
hsa_status_t hsa_amd_vmem_address_reserve(void** address, size_t bytes, uint64_t wanted, uint64_t flags);
hsa_status_t hsa_amd_vmem_address_free(void* address, size_t bytes);
hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t, size_t bytes, int type, uint64_t flags,
                                        PhysicalMemory*);
hsa_status_t hsa_amd_vmem_handle_release(PhysicalMemory);
hsa_status_t hsa_amd_vmem_map(void* address, size_t bytes, size_t offset, PhysicalMemory, uint64_t flags);
hsa_status_t hsa_amd_vmem_unmap(void* address, size_t bytes);
hsa_status_t hsa_amd_vmem_set_access(void* address, size_t bytes, const Access*, size_t count);
hsa_status_t hsa_amd_vmem_export_shareable_handle(int* dmabuf, PhysicalMemory, uint64_t flags);
hsa_status_t hsa_amd_vmem_import_shareable_handle(int dmabuf, PhysicalMemory*);
hsa_status_t hsa_amd_portable_export_dmabuf(const void* address, size_t bytes, int* dmabuf, uint64_t* offset);
hsa_status_t hsa_amd_portable_close_dmabuf(int dmabuf);
}

constexpr int kReadWrite = 3;

TEST_CASE_METHOD(HsaWithKernels, "physical memory shows at two addresses, once through its dma-buf",
                 "[coxa]") {
  constexpr size_t kBytes = 2 * MiB;
  PhysicalMemory memory[2];
  int dmabuf, *views[2];
  HSA_OK(hsa_amd_vmem_handle_create(pool_of(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED), kBytes, 0,
                                    0, &memory[0]));
  HSA_OK(hsa_amd_vmem_export_shareable_handle(&dmabuf, memory[0], 0));
  HSA_OK(hsa_amd_vmem_import_shareable_handle(dmabuf, &memory[1]));
  close(dmabuf);
  const Access access = {kReadWrite, gpu};
  for (int index : {0, 1}) {
    HSA_OK(hsa_amd_vmem_address_reserve(reinterpret_cast<void**>(&views[index]), kBytes, 0, 0));
    HSA_OK(hsa_amd_vmem_map(views[index], kBytes, 0, memory[index], 0));
    HSA_OK(hsa_amd_vmem_handle_release(memory[index]));
    HSA_OK(hsa_amd_vmem_set_access(views[index], kBytes, &access, 1));
  }
  HSA_OK(hsa_amd_memory_fill(views[0], 2, kGroupSize));
  run(new_queue(), "add_addend", views[1], kGroupSize);
  REQUIRE(read_ints(views[0], kGroupSize) == std::vector<int>(kGroupSize, 42));
  REQUIRE(hsa_amd_vmem_address_free(views[0], kBytes) != HSA_STATUS_SUCCESS);
  for (int* view : views) {
    HSA_OK(hsa_amd_vmem_unmap(view, kBytes));
    HSA_OK(hsa_amd_vmem_address_free(view, kBytes));
  }
}

TEST_CASE_METHOD(Hsa, "a part of hipMalloc's memory is exported as a dma-buf and an offset", "[coxa]") {
  new_counting(100);
  int* device = new_counting(100, 7);
  int dmabuf;
  uint64_t offset;
  HSA_OK(hsa_amd_portable_export_dmabuf(device + 10, 40, &dmabuf, &offset));
  size_t bytes;
  char* mapped;
  HSA_OK(hsa_amd_interop_map_buffer(1, &gpu, dmabuf, 0, &bytes, reinterpret_cast<void**>(&mapped), nullptr,
                                    nullptr));
  HSA_OK(hsa_amd_portable_close_dmabuf(dmabuf));
  REQUIRE(read(reinterpret_cast<int*>(mapped + offset), 10) == counting(10, 17));
  HSA_OK(hsa_amd_interop_unmap_buffer(mapped));
  REQUIRE(hsa_amd_portable_export_dmabuf(&offset, 8, &dmabuf, &offset) != HSA_STATUS_SUCCESS);
}

TEST_CASE_METHOD(HsaWithKernels, "SVM makes ordinary pages a GPU's, and prefetches them", "[coxa][managed]") {
  bool has_svm;
  HSA_OK(hsa_system_get_info(hsa_system_info_t(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED), &has_svm));
  auto* values =
      static_cast<int*>(mmap(nullptr, 4 * KiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  hsa_amd_svm_attribute_pair_t access = {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle};
  REQUIRE((hsa_amd_svm_attributes_set(values, 4 * KiB, &access, 1) == HSA_STATUS_SUCCESS) == has_svm);
  if (!has_svm) skip("a kernel with SVM");
  Signal moved;
  HSA_OK(hsa_amd_svm_prefetch_async(values, 4 * KiB, gpu, 0, nullptr, moved));
  await_zero(moved);
  hsa_amd_svm_attribute_pair_t location = {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0};
  HSA_OK(hsa_amd_svm_attributes_get(values, 4 * KiB, &location, 1));
  REQUIRE(location.value == gpu.handle);
  run(new_queue(), "add_addend", values, kGroupSize);
  REQUIRE(values[5] == 40);
}
