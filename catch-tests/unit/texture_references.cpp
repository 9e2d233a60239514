// Texture references, of the program and of a module.
#include <climits>

#include "support/gpu.h"
#include "support/images.h"

#pragma clang diagnostic ignored "-Wdeprecated-declarations"

using Floats = std::vector<float>;

TEST_CASE("a reference reads what it was last bound to", IMAGES) {
  DeviceArray<float> memory(ramp_of({64, 2, 0}));
  size_t offset;
  HIP_OK(hipBindTexture(&offset, line_reference(), memory.get(), &kOneFloat, memory.bytes()));
  REQUIRE(read_with(fetch_reference, {{1}, {65}}) == Floats{8, 108});
  HIP_OK(hipBindTexture2D(&offset, plane_reference(), memory.get(), &kOneFloat, 2, 2, 256));
  REQUIRE(read_with(sample_reference, {{9, 9}}) == Floats{108});
  plane_reference()->filterMode = hipFilterModeLinear;
  HIP_OK(hipBindTextureToArray(plane_reference(), new_ramp({5, 3, 0}), &kOneFloat));
  REQUIRE(read_with(sample_reference, {{9, 9}, {1, 1}}) == Floats{220, 56});
  HIP_OK(hipUnbindTexture(plane_reference()));
}

TEST_CASE("a reference that is bound inside an allocation gives its offset", IMAGES "[coxa]") {
  DeviceArray<float> memory(ramp_of({100, 0, 0}));
  size_t offset, again;
  HIP_FAILS(hipBindTexture(nullptr, line_reference(), memory.get() + 70, &kOneFloat, 8),
            hipErrorInvalidValue);
  HIP_OK(hipBindTexture(&offset, line_reference(), memory.get() + 70, &kOneFloat, UINT_MAX));
  HIP_OK(hipGetTextureAlignmentOffset(&again, line_reference()));
  REQUIRE((offset == 24 && again == 24));
  // With no size, it ends where the allocation does.
  REQUIRE(read_with(fetch_reference, {{6}, {35}, {36}}) == Floats{284, 400, 0});
  HIP_OK(hipUnbindTexture(line_reference()));
  HIP_FAILS(hipGetTextureAlignmentOffset(&again, line_reference()), hipErrorInvalidValue);
  textureReference on_stack = {};
  HIP_FAILS(hipBindTexture(nullptr, &on_stack, memory.get(), &kOneFloat, 8), hipErrorInvalidSymbol);
}

TEST_CASE("a launch keeps the binding that it was made with", IMAGES "[coxa]") {
  DeviceArray<float> first(Floats{1}), second(Floats{2}), texels(8);
  DeviceArray<At> place(std::vector<At>(1));
  Stream stream;
  for (int turn = 0; turn < 2; turn++) {
    HIP_OK(hipBindTexture(nullptr, line_reference(), (turn ? second : first).get(), &kOneFloat, 4));
    HIP_OK(delay(stream, 50));
    HIP_OK(launch(fetch_reference, one_thread(stream), place.get(), texels.get() + 4 * turn));
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE((texels.read()[0] == 1 && texels.read()[4] == 2));
}

TEST_CASE("each device has its own binding", IMAGES "[coxa]") {
  skip_unless_two_gpus();
  for (int device : {0, 1}) {
    HIP_OK(hipSetDevice(device));
    HIP_OK(hipBindTextureToArray(plane_reference(), new_ramp({1u + device, 1, 0}), &kOneFloat));
  }
  for (int device : {0, 1}) {
    HIP_OK(hipSetDevice(device));
    REQUIRE(read_with(sample_reference, {{9, 0}}) == Floats{4.0f + 4 * device});
  }
}

TEST_CASE("a module's reference takes settings before and after it is bound", IMAGES "[coxa]") {
  hipModule_t module;
  textureReference *reference, *same;
  HIP_OK(hipModuleLoad(&module, fixture_path("module-v5.co").c_str()));
  HIP_FAILS(hipModuleGetTexRef(&reference, module, "module_addend"), hipErrorNotFound);
  HIP_OK(hipModuleGetTexRef(&reference, module, "module_texture"));
  HIP_OK(hipModuleGetTexRef(&same, module, "module_texture"));
  REQUIRE(reference == same);
  // The fixture has no device library, so a kernel of ours reads through what its variable holds.
  auto as_the_module_sees_it = [&] {
    hipDeviceptr_t variable;
    size_t size;
    textureReference copy;
    HIP_OK(hipModuleGetGlobal(&variable, &size, module, "module_texture"));
    HIP_OK(hipMemcpy(&copy, variable, size, hipMemcpyDeviceToHost));
    return copy.textureObject;
  };

  DeviceArray<float> memory(ramp_of({4, 0, 0}));
  HIP_OK(hipTexRefSetAddress(nullptr, reference, memory.get(), memory.bytes()));
  HIP_OK(hipTexRefSetFormat(reference, HIP_AD_FORMAT_FLOAT, 1));
  REQUIRE(read_with(fetch_texture, as_the_module_sees_it(), {{3}}) == Floats{16});

  HIP_OK(hipTexRefSetFlags(reference, HIP_TRSF_NORMALIZED_COORDINATES));
  HIP_OK(hipTexRefSetArray(reference, new_ramp({4, 2, 0}), HIP_TRSA_OVERRIDE_FORMAT));
  REQUIRE(sample(as_the_module_sees_it(), Geometry::plane, {{1.3f, 0.7f}}) == Floats{116});
  HIP_OK(hipTexRefSetAddressMode(reference, 0, hipAddressModeWrap));
  REQUIRE(sample(as_the_module_sees_it(), Geometry::plane, {{1.3f, 0.7f}}) == Floats{108});
  hipDeviceptr_t address;
  HIP_FAILS(hipTexRefGetAddress(&address, reference), hipErrorInvalidValue);

  HIP_OK(hipModuleUnload(module));
  HIP_FAILS(hipTexRefSetFilterMode(reference, hipFilterModeLinear), hipErrorInvalidSymbol);
}
