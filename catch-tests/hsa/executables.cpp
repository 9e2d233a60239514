// Code objects, executables and their symbols, with AMD's loader extension.
#include <fcntl.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <unistd.h>

#include <random>

#include "hsa_test.h"

static hsa_executable_t new_executable() {
  hsa_executable_t executable;
  HSA_OK(
      hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, "", &executable));
  return executable;
}

static hsa_status_t load(hsa_executable_t executable, hsa_agent_t gpu, const std::string& code) {
  hsa_code_object_reader_t reader;
  if (hsa_status_t status = hsa_code_object_reader_create_from_memory(code.data(), code.size(), &reader))
    return status;
  const hsa_status_t status = hsa_executable_load_agent_code_object(executable, gpu, reader, "", nullptr);
  HSA_OK(hsa_code_object_reader_destroy(reader));
  return status;
}

TEST_CASE_METHOD(HsaWithKernels, "symbols give their kind, size and address") {
  const auto kernel = symbol("add_addend.kd"), variable = symbol("addend");
  REQUIRE(info<hsa_symbol_kind_t>(kernel, HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == HSA_SYMBOL_KIND_KERNEL);
  REQUIRE(info<uint32_t>(kernel, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE) >= sizeof(void*));
  REQUIRE(info<hsa_symbol_kind_t>(variable, HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == HSA_SYMBOL_KIND_VARIABLE);
  REQUIRE(info<uint32_t>(variable, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE) == sizeof(int));
  REQUIRE(info<uint32_t>(variable, HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH) == 6);

  int* addend = info<int*>(variable, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS);
  REQUIRE(read(addend, 1)[0] == 40);
  copy(addend, gpu, device_counting(1, 7), gpu, sizeof(int));
  int* values = device_counting(kGroupSize);
  run(new_queue(), "add_addend", values, kGroupSize);
  REQUIRE(read(values, kGroupSize) == counting(kGroupSize, 7));

  hsa_executable_symbol_t missing;
  HSA_FAILS(hsa_executable_get_symbol_by_name(executable, "absent", &gpu, &missing), INVALID_SYMBOL_NAME);
}

TEST_CASE_METHOD(HsaWithKernels, "code is read from a file, and its symbols are listed") {
  const int file = open(fixture_path("hsa-" + name_of(gpu) + ".elf").c_str(), O_RDONLY);
  hsa_code_object_reader_t reader;
  HSA_OK(hsa_code_object_reader_create_from_file(file, &reader));
  const hsa_executable_t second = new_executable();
  HSA_OK(hsa_executable_load_agent_code_object(second, gpu, reader, "", nullptr));
  HSA_OK(hsa_executable_freeze(second, ""));
  int kernels = 0;
  auto count = [](hsa_executable_t, hsa_agent_t, hsa_executable_symbol_t symbol, void* kernels) {
    *static_cast<int*>(kernels) +=
        info<hsa_symbol_kind_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == HSA_SYMBOL_KIND_KERNEL;
    return HSA_STATUS_SUCCESS;
  };
  HSA_OK(hsa_executable_iterate_agent_symbols(second, gpu, count, &kernels));
  REQUIRE(kernels == 7);
  HSA_FAILS(hsa_executable_load_agent_code_object(second, gpu, reader, "", nullptr), FROZEN_EXECUTABLE);
  HSA_OK(hsa_executable_destroy(second));
  HSA_OK(hsa_code_object_reader_destroy(reader));
  close(file);
}

TEST_CASE_METHOD(HsaWithKernels, "the loader extension finds a kernel's executable and its descriptor") {
  hsa_ven_amd_loader_1_01_pfn_t loader;
  HSA_OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
  const auto packet = dispatch("large_scratch", nullptr, 1, {});
  const auto* on_gpu = reinterpret_cast<const void*>(packet.kernel_object);
  hsa_executable_t found;
  HSA_OK(loader.hsa_ven_amd_loader_query_executable(on_gpu, &found));
  REQUIRE(found.handle == executable.handle);
  const void* on_host;
  HSA_OK(loader.hsa_ven_amd_loader_query_host_address(on_gpu, &on_host));
  // A descriptor's second word is its private segment's size.
  REQUIRE(static_cast<const uint32_t*>(on_host)[1] == packet.private_segment_size);
}

TEST_CASE_METHOD(Hsa, "code for another GPU, or no code at all, is refused") {
  const std::string other = fixture_bytes(name_of(gpu) == "gfx906" ? "hsa-gfx908.elf" : "hsa-gfx906.elf");
  HSA_FAILS(load(new_executable(), gpu, other), INCOMPATIBLE_ARGUMENTS);
  HSA_FAILS(load(new_executable(), gpu, std::string(4096, 'x')), INVALID_CODE_OBJECT);
}

TEST_CASE_METHOD(HsaWithKernels, "damaged code loads or is refused, and harms nothing", "[coxa][gfx908]") {
  std::mt19937 random(1);
  Captured quiet;
  int refused = 0;
  for (int round = 0; round < 300; round++) {
    std::string damaged = code.substr(0, round % 10 ? code.size() : 1 + random() % code.size());
    for (int change = 0; change < 20; change++) damaged[random() % damaged.size()] = random();
    const hsa_executable_t scratch = new_executable();
    refused += load(scratch, gpu, damaged) || hsa_executable_freeze(scratch, "");
    HSA_OK(hsa_executable_destroy(scratch));
  }
  REQUIRE((refused > 0 && refused < 300));
  int* counter = host_ints(1);
  run(new_queue(), "count_once", counter, 1);
  REQUIRE(*counter == 1);
}
