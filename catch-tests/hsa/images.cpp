// The images extension. HIP's kernels read the images, through a texture object made of HSA's two
// descriptors.
#include "support/images.h"

#include <hsa/hsa_ext_image.h>

#include <cstring>

#include "hsa_test.h"

constexpr hsa_ext_image_format_t kFloats{HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT, HSA_EXT_IMAGE_CHANNEL_ORDER_R};
constexpr hsa_access_permission_t kAccess = HSA_ACCESS_PERMISSION_RW;
constexpr hsa_ext_image_data_layout_t kLinear = HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR;

struct HsaWithImages : Hsa {
  hsa_ext_image_t new_image(const hsa_ext_image_descriptor_t& description) const {
    hsa_ext_image_data_info_t needs;
    HSA_OK(hsa_ext_image_data_get_info(gpu, &description, kAccess, &needs));
    auto data = uintptr_t(device_ints((needs.size + needs.alignment) / sizeof(int)));
    data += -data % needs.alignment;
    hsa_ext_image_t image;
    HSA_OK(hsa_ext_image_create(gpu, &description, (void*)data, kAccess, &image));
    return image;
  }

  // AMD's runtime copies with a kernel, so these two use memory that the GPU maps.
  void import(hsa_ext_image_t image, hsa_ext_image_region_t part, const std::vector<float>& texels) const {
    auto* mapped = (float*)host_ints(texels.size());
    std::copy(texels.begin(), texels.end(), mapped);
    HSA_OK(hsa_ext_image_import(gpu, mapped, 0, 0, image, &part));
  }

  std::vector<float> exported(hsa_ext_image_t image, hsa_ext_image_region_t part) const {
    const size_t count = part.range.x * part.range.y * part.range.z;
    auto* mapped = (float*)host_ints(count);
    HSA_OK(hsa_ext_image_export(gpu, image, mapped, 0, 0, &part));
    return {mapped, mapped + count};
  }

  std::vector<float> blend(hsa_ext_image_t image, Geometry shape, const std::vector<At>& places) const {
    hsa_ext_sampler_descriptor_t how{HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED,
                                     HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
                                     HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER};
    hsa_ext_sampler_t sampler;
    HSA_OK(hsa_ext_sampler_create(gpu, &how, &sampler));
    Pinned object(20);
    std::memcpy(object.get(), (void*)image.handle, 12 * sizeof(int));
    std::memcpy(object.get() + 12, (void*)sampler.handle, 8 * sizeof(int));
    std::vector<float> texels = sample(hipTextureObject_t(object.get()), shape, places);
    HSA_OK(hsa_ext_sampler_destroy(gpu, sampler));
    return texels;
  }
};

TEST_CASE_METHOD(HsaWithImages, "an image is imported, cleared, copied, sampled and exported", FULL_IMAGES) {
  const auto [geometry, shape] = GENERATE(std::pair{HSA_EXT_IMAGE_GEOMETRY_3D, Geometry::volume},
                                          std::pair{HSA_EXT_IMAGE_GEOMETRY_2DA, Geometry::planes});
  const bool is_volume = shape == Geometry::volume;
  const hsa_ext_image_descriptor_t description{geometry,           5,      3, is_volume ? 2u : 0,
                                               is_volume ? 0 : 2u, kFloats};
  const hsa_ext_image_region_t whole{{0, 0, 0}, {5, 3, 2}}, corner{{3, 2, 1}, {2, 1, 1}};
  hsa_ext_image_t first = new_image(description), second = new_image(description);
  std::vector<float> texels = ramp_of({5, 3, 2});
  import(first, whole, texels);
  const float colour[4] = {-8};
  HSA_OK(hsa_ext_image_clear(gpu, first, colour, &corner));
  texels[28] = texels[29] = -8;
  HSA_OK(hsa_ext_image_copy(gpu, first, &whole.offset, second, &whole.offset, &whole.range));
  REQUIRE(exported(second, whole) == texels);
  REQUIRE(exported(second, {{1, 1, 1}, {1, 2, 1}}) == std::vector{ramp(1, 1, 1), ramp(1, 2, 1)});

  const float z = is_volume ? 1.5 : 1;
  REQUIRE(blend(second, shape, {{1, 0.5, z}, {5, 2.5, z}}) == std::vector<float>{ramp(0, 0, 1) + 2, -4});
  HSA_OK(hsa_ext_image_destroy(gpu, first));
  HSA_OK(hsa_ext_image_destroy(gpu, second));
}

TEST_CASE_METHOD(HsaWithImages, "a line's layers count along y", FULL_IMAGES) {
  hsa_ext_image_t image = new_image({HSA_EXT_IMAGE_GEOMETRY_1DA, 4, 0, 0, 3, kFloats});
  const hsa_ext_image_region_t whole{{0, 0, 0}, {4, 3, 1}};
  import(image, whole, ramp_of({4, 3, 0}));
  REQUIRE(exported(image, {{1, 2, 0}, {1, 1, 1}}) == std::vector{ramp(1, 2, 0)});
  REQUIRE(blend(image, Geometry::lines, {{1.5, 0, 2}}) == std::vector{ramp(1, 2, 0)});
}

TEST_CASE_METHOD(HsaWithImages, "an image lies in the program's own rows", IMAGES "[coxa]") {
  const hsa_ext_image_descriptor_t description{HSA_EXT_IMAGE_GEOMETRY_2D, 3, 2, 0, 0, kFloats};
  auto* rows = (float*)host_ints(256);
  rows[128 + 2] = 7;
  hsa_ext_image_t image;
  REQUIRE(int(hsa_ext_image_create_with_layout(gpu, &description, rows, kAccess, kLinear, 100, 0, &image)) ==
          HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED);
  HSA_OK(hsa_ext_image_create_with_layout(gpu, &description, rows, kAccess, kLinear, 512, 0, &image));
  REQUIRE(blend(image, Geometry::plane, {{2.5, 1.5}}) == std::vector<float>{7});

  const hsa_ext_image_region_t past_the_end{{2, 0, 0}, {2, 1, 1}};
  HSA_FAILS(hsa_ext_image_export(gpu, image, rows, 0, 0, &past_the_end), INVALID_ARGUMENT);
  HSA_OK(hsa_ext_image_destroy(gpu, image));
  HSA_FAILS(hsa_ext_image_destroy(gpu, image), INVALID_ARGUMENT);
}

TEST_CASE_METHOD(Hsa, "the images extension tells its formats and sizes", IMAGES "[coxa]") {
  hsa_ext_images_1_pfn_t table;
  HSA_OK(hsa_system_get_major_extension_table(HSA_EXTENSION_IMAGES, 1, sizeof(table), &table));
  uint32_t can;
  HSA_OK(table.hsa_ext_image_get_capability(gpu, HSA_EXT_IMAGE_GEOMETRY_2D, &kFloats, &can));
  REQUIRE(can & HSA_EXT_IMAGE_CAPABILITY_READ_WRITE);

  const size_t widest = info<uint32_t>(gpu, HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS);
  REQUIRE(widest == 16384);
  hsa_ext_image_descriptor_t description{HSA_EXT_IMAGE_GEOMETRY_1D, widest + 1, 0, 0, 0, kFloats};
  hsa_ext_image_data_info_t needs;
  REQUIRE(int(table.hsa_ext_image_data_get_info(gpu, &description, kAccess, &needs)) ==
          HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED);
  description.format.channel_order = HSA_EXT_IMAGE_CHANNEL_ORDER_RGB;
  description.width = 1;
  REQUIRE(int(table.hsa_ext_image_data_get_info(gpu, &description, kAccess, &needs)) ==
          HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED);
}
