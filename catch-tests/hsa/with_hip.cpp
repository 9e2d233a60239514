// HSA and HIP in one process, and libraries that hook HSA to follow HIP's allocations.
#include <dlfcn.h>
#include <link.h>

#include <map>

#include "hsa_test.h"

TEST_CASE("HIP works before, beside and after HSA") {
  if (GENERATE(false, true)) require_gpu_works();
  int* kept;
  {
    Hsa hsa;
    kept = new_counting(100);
    REQUIRE(hsa.read(kept, 100) == counting(100));
  }
  REQUIRE(read_ints(kept, 100) == counting(100));
  require_gpu_works();
}

TEST_CASE_METHOD(HsaWithKernels, "each API's kernels work on the other's memory") {
  int *from_hip = new_counting(kGroupSize), *from_hsa = device_counting(kGroupSize);
  REQUIRE(pointer_info(from_hip + 1).agentBaseAddress == from_hip);
  run(new_queue(), "add_addend", from_hip, kGroupSize);
  REQUIRE(read_ints(from_hip, kGroupSize) == counting(kGroupSize, 40));
  HIP_OK(launch(add, threads(kGroupSize), from_hsa, kGroupSize, 5));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(read(from_hsa, kGroupSize) == counting(kGroupSize, 5));
}

TEST_CASE_METHOD(Hsa, "HIP's calls know HSA's memory", "[coxa]") {
  int* device = device_counting(100);
  REQUIRE(memory_type_of(device) == hipMemoryTypeDevice);
  REQUIRE(memory_type_of(host_ints(1)) == hipMemoryTypeHost);
  REQUIRE(read_ints(device, 100) == counting(100));
}

TEST_CASE_METHOD(Hsa, "a deallocation callback runs when either API frees the memory", "[coxa]") {
  std::vector<void*> freed;
  auto note = [](void* address, void* freed) { static_cast<std::vector<void*>*>(freed)->push_back(address); };
  int *from_hsa = device_ints(100), *from_hip = new_counting(100), *withdrawn = device_ints(100);
  for (int* address : {from_hsa, from_hip, withdrawn})
    HSA_OK(hsa_amd_register_deallocation_callback(address, note, &freed));
  HSA_OK(hsa_amd_deregister_deallocation_callback(withdrawn, note));
  HSA_OK(hsa_amd_memory_pool_free(withdrawn));
  HSA_OK(hsa_amd_memory_pool_free(from_hsa));
  HIP_OK(hipFree(from_hip));
  REQUIRE(freed == std::vector<void*>{from_hsa, from_hip});
}

struct Patch {
  const char* name;
  void* replacement;
};

// Points a library's GOT slots for one name elsewhere, as UCX does in every library.
static int patch_library(dl_phdr_info* library, size_t, void* data) {
  const Patch& patch = *static_cast<Patch*>(data);
  std::map<long, uintptr_t> dynamic;
  for (const auto* header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum; header++) {
    if (header->p_type != PT_DYNAMIC) continue;
    auto* entry = reinterpret_cast<const Elf64_Dyn*>(library->dlpi_addr + header->p_vaddr);
    for (; entry->d_tag != DT_NULL; entry++) dynamic[entry->d_tag] = entry->d_un.d_ptr;
  }
  for (auto [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    auto* relocations = reinterpret_cast<const Elf64_Rela*>(dynamic[table]);
    for (size_t index = 0; index < dynamic[size] / sizeof(Elf64_Rela); index++) {
      auto& symbol =
          reinterpret_cast<const Elf64_Sym*>(dynamic[DT_SYMTAB])[ELF64_R_SYM(relocations[index].r_info)];
      if (strcmp(reinterpret_cast<const char*>(dynamic[DT_STRTAB]) + symbol.st_name, patch.name)) continue;
      const uintptr_t slot = library->dlpi_addr + relocations[index].r_offset;
      REQUIRE(mprotect(reinterpret_cast<void*>(slot & -4096), 4096, PROT_READ | PROT_WRITE) == 0);
      *reinterpret_cast<void**>(slot) = patch.replacement;
    }
  }
  return 0;
}

template <typename Function>
static Function* hook(const char* name, Function* replacement) {
  Patch patch = {name, reinterpret_cast<void*>(replacement)};
  dl_iterate_phdr(patch_library, &patch);
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

TEST_CASE_METHOD(Hsa, "a library that hooks HSA's allocation calls sees hipMalloc and hipFree") {
  // The hooks are still called as the process exits, when Catch2 is gone, so they assert nothing.
  static auto& live = *new std::map<void*, size_t>;
  static hsa_status_t (*allocate)(hsa_amd_memory_pool_t, size_t, uint32_t, void**), (*release)(void*);
  allocate = hook(
      "hsa_amd_memory_pool_allocate",
      +[](hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void** address) {
        const hsa_status_t status = allocate(pool, size, flags, address);
        if (status == HSA_STATUS_SUCCESS) live[*address] = size;
        return status;
      });
  release = hook(
      "hsa_amd_memory_pool_free", +[](void* address) {
        // UCX asks what the memory is before it lets the free go on.
        hsa_amd_pointer_info_t found = {sizeof found};
        hsa_amd_pointer_info(address, &found, nullptr, nullptr, nullptr);
        if (found.type == HSA_EXT_POINTER_TYPE_HSA) live.erase(address);
        return release(address);
      });
  for (size_t bytes : {4 * KiB, 8 * MiB, 4 * KiB}) {
    void* device;
    HIP_OK(hipMalloc(&device, bytes));
    REQUIRE(live[device] == bytes);
    HIP_OK(hipFree(device));
    REQUIRE(live.count(device) == 0);
  }
  int* own = device_counting(100);
  REQUIRE(live[own] == 100 * sizeof(int));
  HSA_OK(hsa_amd_memory_pool_free(own));
  REQUIRE(live.count(own) == 0);
}
