// Texture and surface objects. The cases that also run on AMD's runtime pin the simulator's texture unit,
// since there neither the descriptors nor the copies are Coxa's.
#include <cmath>
#include <cstring>

#include "support/gpu.h"
#include "support/images.h"

using Floats = std::vector<float>;

template <typename Place>
static std::vector<At> places(int count, Place place) {
  std::vector<At> all;
  for (int i = 0; i < count; i++) all.push_back(place(i));
  return all;
}

// The values here and in the next two cases are those that CUDA gave on an H100.
TEST_CASE("each address mode gives CUDA's values, with each filter", IMAGES) {
  const struct {
    hipTextureAddressMode mode;
    Floats point, linear;
  } modes[] = {
      {hipAddressModeClamp,
       {4, 4, 4, 4, 4, 8, 12, 16, 16, 16, 16, 16},
       {4, 4, 4, 4, 4, 7, 11, 15, 16, 16, 16, 16}},
      {hipAddressModeBorder, {0, 0, 0, 0, 4, 8, 12, 16, 0, 0, 0, 0}, {0, 0, 0, 0, 3, 7, 11, 15, 4, 0, 0, 0}},
      {hipAddressModeWrap,
       {4, 8, 12, 16, 4, 8, 12, 16, 4, 8, 12, 16},
       {7, 7, 11, 15, 7, 7, 11, 15, 7, 7, 11, 15}},
      {hipAddressModeMirror,
       {16, 12, 8, 4, 4, 8, 12, 16, 16, 12, 8, 4},
       {16, 13, 9, 5, 4, 7, 11, 15, 16, 13, 9, 5}},
  };
  hipResourceDesc line = resource_of(new_ramp({4, 0, 0}));
  for (const auto& [mode, point, linear] : modes) {
    auto from = [](float start) { return places(12, [=](int i) { return At{(i + start) / 4}; }); };
    REQUIRE(sample(texture_of(line, sampling(mode, hipFilterModePoint, true)), Geometry::line, from(-3.5f)) ==
            point);
    REQUIRE(sample(texture_of(line, sampling(mode, hipFilterModeLinear, true)), Geometry::line,
                   from(-3.75f)) == linear);
  }
}

TEST_CASE("planes are filtered, and layers are not", FULL_IMAGES) {
  hipTextureDesc linear = sampling(hipAddressModeClamp, hipFilterModeLinear);
  auto slanted = places(8, [](int i) { return At{0.25f + i * 0.75f, 0.5f + i * 0.25f}; });
  REQUIRE(sample(texture_of(resource_of(new_ramp({5, 3, 0})), linear), Geometry::plane, slanted) ==
          Floats{4, 31, 59, 87, 115, 143, 170, 195});
  auto through = places(5, [](int i) { return At{1.5f, 1.5f, float(i)}; });
  REQUIRE(sample(texture_of(resource_of(new_ramp({3, 2, 4}, hipArrayLayered)), linear), Geometry::planes,
                 through) == Floats{108, 1108, 2108, 3108, 3108});
  REQUIRE(sample(texture_of(resource_of(new_ramp({3, 0, 4}, hipArrayLayered)), linear), Geometry::lines,
                 through) == Floats{8, 1008, 2008, 3008, 3008});
}

TEST_CASE("volumes are filtered", FULL_IMAGES) {
  auto texture =
      texture_of(resource_of(new_ramp({3, 3, 3})), sampling(hipAddressModeClamp, hipFilterModeLinear));
  auto slanted = places(6, [](int i) { return At{1, 0.5f + i * 0.5f, 0.5f + i * 0.5f}; });
  REQUIRE(sample(texture, Geometry::volume, slanted) == Floats{6, 556, 1106, 1656, 2206, 2206});
}

TEST_CASE("a point sample finds every texel, at sizes that fill no whole row of memory", IMAGES) {
  const struct {
    hipExtent extent;
    unsigned flags;
    Geometry geometry;
  } arrays[] = {{{1001, 0, 0}, 0, Geometry::line},
                {{71, 13, 0}, 0, Geometry::plane},
                {{23, 5, 7}, 0, Geometry::volume},
                {{91, 0, 5}, hipArrayLayered, Geometry::lines},
                {{67, 3, 3}, hipArrayLayered, Geometry::planes}};
  for (const auto& [extent, flags, geometry] : arrays) {
    auto texture = texture_of(resource_of(new_ramp(extent, flags)),
                              sampling(hipAddressModeWrap, hipFilterModePoint, true));
    REQUIRE_SAME(sample(texture, geometry, middles(extent, geometry, 0)), ramp_of(extent));
  }
}

static int as_int(float word) {
  int bits;
  memcpy(&bits, &word, sizeof bits);
  return bits;
}

TEST_CASE("integers of each width and number are read as they are, or normalised", IMAGES) {
  std::vector<unsigned char> bytes = noise(64, 1);
  for (int format = 0; format < 18; format++) {
    bool is_signed = format % 2;
    int bits = 8 << format / 2 % 3, count = 1 << format / 6;
    CAPTURE(is_signed, bits, count);
    auto kind = is_signed ? hipChannelFormatKindSigned : hipChannelFormatKindUnsigned;
    hipResourceDesc array = resource_of(new_array(channels(kind, bits, count), {2, 2, 0}, 0, bytes.data()));
    hipTextureDesc as_floats = sampling();
    as_floats.readMode = hipReadModeNormalizedFloat;
    Texel whole = sample_whole(texture_of(array), Geometry::plane, {{1.5f, 1.5f}})[0];
    Texel scaled = sample_whole(texture_of(array, as_floats), Geometry::plane, {{1.5f, 1.5f}})[0];
    for (int channel = 0; channel < count; channel++) {
      int64_t value = 0, largest = (int64_t(1) << (bits - is_signed)) - 1;
      memcpy(&value, &bytes[(3 * count + channel) * bits / 8], bits / 8);
      if (value > largest) value -= int64_t(1) << bits;
      REQUIRE(as_int(whole[channel]) == int(value));
      if (bits == 32) REQUIRE(as_int(scaled[channel]) == int(value));
      if (bits < 32) REQUIRE(scaled[channel] == Approx(std::max(-1.0, double(value) / largest)));
    }
  }
}

TEST_CASE("halves are widened, and sRGB is made linear but for alpha", IMAGES) {
  const uint16_t halves[] = {0x3c00, 0xc100, 0x0001, 0x7c00};
  hipArray_t array = new_array(channels(hipChannelFormatKindFloat, 16, 4), {1, 0, 0}, 0, halves);
  REQUIRE(sample_whole(texture_of(resource_of(array)), Geometry::line, {{0.5f}})[0] ==
          Texel{1, -2.5f, 0x1p-24f, INFINITY});

  const unsigned char colour[] = {10, 128, 255, 128};
  hipTextureDesc how = sampling();
  how.readMode = hipReadModeNormalizedFloat;
  how.sRGB = 1;
  array = new_array(channels(hipChannelFormatKindUnsigned, 8, 4), {1, 0, 0}, 0, colour);
  Texel texel = sample_whole(texture_of(resource_of(array), how), Geometry::line, {{0.5f}})[0];
  // Hardware has a table, which is less exact than a float.
  REQUIRE_THAT(Floats(texel.begin(), texel.end()),
               Catch::Approx(Floats{0.003035f, 0.21586f, 1, 0.50196f}).epsilon(0.01));
}

static hipResourceDesc linear_floats(void* memory, size_t count) {
  hipResourceDesc resource = {hipResourceTypeLinear};
  resource.res.linear = {memory, kOneFloat, count * sizeof(float)};
  return resource;
}

static hipResourceDesc pitched_floats(void* memory, size_t width, size_t height, size_t pitch) {
  hipResourceDesc resource = {hipResourceTypePitch2D};
  resource.res.pitch2D = {memory, kOneFloat, width, height, pitch};
  return resource;
}

TEST_CASE("linear and pitched memory is read in place", IMAGES) {
  // The pitch is wider than the rows need.
  DeviceArray<float> memory(ramp_of({192, 3, 0}));
  REQUIRE(read_with(fetch_texture, texture_of(linear_floats(memory.get(), 200)), {{0}, {199}}) ==
          Floats{4, 132});
  auto pitched = texture_of(pitched_floats(memory.get(), 3, 3, 768));
  REQUIRE(sample(pitched, Geometry::plane, {{0.5f, 0.5f}, {1.5f, 1.5f}, {9, 9}}) == Floats{4, 108, 212});
  HIP_OK(hipMemset(memory.get(), 0, memory.bytes()));
  REQUIRE(sample(pitched, Geometry::plane, {{1.5f, 1.5f}}) == Floats{0});
}

TEST_CASE("a fetch outside linear memory gives zero", IMAGES "[coxa]") {
  DeviceArray<float> memory(ramp_of({64, 0, 0}));
  REQUIRE(read_with(fetch_texture, texture_of(linear_floats(memory.get(), 3)), {{2}, {3}, {11}, {-1}}) ==
          Floats{12, 0, 0, 0});
}

TEST_CASE("each axis has its own address mode, and the border its colour", IMAGES "[coxa]") {
  hipResourceDesc plane = resource_of(new_ramp({4, 2, 0}));
  hipTextureDesc how = sampling(hipAddressModeWrap, hipFilterModePoint, true);
  how.addressMode[1] = hipAddressModeBorder;
  REQUIRE(sample(texture_of(plane, how), Geometry::plane, {{1.3f, 0.7f}, {0.3f, 1.2f}}) == Floats{108, 0});
  std::fill_n(how.borderColor, 4, 1);
  REQUIRE(sample(texture_of(plane, how), Geometry::plane, {{0.3f, 1.2f}}) == Floats{1});
  how.borderColor[0] = 0.5f;
  hipTextureObject_t texture;
  HIP_FAILS(hipCreateTextureObject(&texture, &plane, &how, nullptr), hipErrorNotSupported);
  // Without normalised coordinates, wrapping is clamping.
  REQUIRE(sample(texture_of(plane, sampling(hipAddressModeWrap)), Geometry::plane, {{5.5f, -3}}) ==
          Floats{16});
}

TEST_CASE("what a kernel writes to a surface reaches textures and copies", IMAGES) {
  const std::pair<hipExtent, Geometry> arrays[] = {
      {{70, 0, 0}, Geometry::line}, {{5, 3, 0}, Geometry::plane}, {{5, 3, 2}, Geometry::volume}};
  for (const auto& [extent, geometry] : arrays) {
    hipArray_t array = new_ramp(extent, hipArraySurfaceLoadStore);
    auto texture = texture_of(resource_of(array), sampling(hipAddressModeClamp, hipFilterModePoint, true));
    REQUIRE_SAME(sample(texture, geometry, middles(extent, geometry, 0)), ramp_of(extent));
    // The threads past each edge change nothing.
    dim3 block(extent.width + 1, extent.height + 1, extent.depth + 1);
    HIP_OK(launch(negate_surface, {1, block}, surface_of(array), geometry));
    Floats negated = ramp_of(extent);
    for (float& value : negated) value = -value;
    REQUIRE_SAME(sample(texture, geometry, middles(extent, geometry, 0)), negated);
    REQUIRE_SAME(read_floats(array), negated);
  }
}

static hipMipmappedArray_t new_mipmap(hipExtent extent, unsigned levels, unsigned flags = 0) {
  hipMipmappedArray_t mipmap;
  HIP_OK(hipMallocMipmappedArray(&mipmap, &kOneFloat, extent, levels, flags));
  for (unsigned level = 0; level < levels; level++) {
    Floats values = ramp_of(extent_of(level_of(mipmap, level)), level);
    hipMemcpy3DParms copy = copy_into(level_of(mipmap, level), values.data());
    HIP_OK(hipMemcpy3D(&copy));
  }
  return mipmap;
}

TEST_CASE("every texel of every level is where a copy put it", FULL_IMAGES "[coxa]") {
  const struct {
    hipExtent extent;
    unsigned flags;
    Geometry geometry;
  } mipmaps[] = {{{131, 0, 0}, 0, Geometry::line},
                 {{131, 11, 0}, 0, Geometry::plane},
                 {{129, 3, 5}, 0, Geometry::volume},
                 {{131, 0, 3}, hipArrayLayered, Geometry::lines},
                 {{129, 5, 3}, hipArrayLayered, Geometry::planes}};
  for (const auto& [extent, flags, geometry] : mipmaps) {
    hipMipmappedArray_t mipmap = new_mipmap(extent, 8, flags);
    auto whole = texture_of(resource_of(mipmap), mipmapping());
    for (unsigned level = 0; level < 8; level++) {
      CAPTURE(geometry, level);
      hipExtent size = extent_of(level_of(mipmap, level));
      REQUIRE(size.width == extent.width >> level);
      std::vector<At> all = middles(size, geometry, level);
      auto alone = texture_of(resource_of(level_of(mipmap, level)),
                              sampling(hipAddressModeClamp, hipFilterModeLinear, true));
      REQUIRE_SAME(sample(alone, geometry, all), ramp_of(size, level));
#ifndef __COXA_DEVICE
      // AMD's headers ignore the level of a layered texture.
      if (flags) continue;
#endif
      REQUIRE_SAME(sample_at_levels(whole, geometry, all), ramp_of(size, level));
    }
    HIP_OK(hipFreeMipmappedArray(mipmap));
  }
}

TEST_CASE("the level of detail is blended, biased, limited, and found from gradients", FULL_IMAGES "[coxa]") {
  hipResourceDesc mipmap = resource_of(new_mipmap({16, 16, 0}, 5));
  // The corner's value is 4, and 10000 more for each level.
  std::vector<At> corners = {{0, 0, 0, -1}, {0, 0, 0, 0.25f}, {0, 0, 0, 1.75f}, {0, 0, 0, 9}};
  auto read = [&](hipTextureDesc how, const hipResourceViewDesc* view = nullptr) {
    return sample_at_levels(texture_of(mipmap, how, view), Geometry::plane, corners);
  };
  REQUIRE(read(mipmapping()) == Floats{4, 4, 20004, 40004});
  hipTextureDesc how = mipmapping(hipFilterModeLinear);
  REQUIRE(read(how) == Floats{4, 2504, 17504, 40004});
  hipResourceViewDesc view = {hipResViewFormatNone, 16, 16, 0, 2, 3};
  REQUIRE(read(how, &view) == Floats{20004, 22504, 30004, 30004});
  std::vector<At> slopes = {{0, 0, 0, 1.0f / 32}, {0, 0, 0, 1.0f / 8}, {0, 0, 0, 0.5f}};
  REQUIRE(read_with(sample_slopes, texture_of(mipmap, how), slopes) == Floats{4, 10004, 30004});
  how.mipmapLevelBias = -0.5f, how.minMipmapLevelClamp = 0.5f, how.maxMipmapLevelClamp = 3;
  REQUIRE(read(how) == Floats{5004, 5004, 12504, 30004});
}

TEST_CASE("a view picks layers and another format of the same size", IMAGES "[coxa]") {
  hipResourceDesc layers = resource_of(new_ramp({2, 2, 5}, hipArrayLayered));
  hipResourceViewDesc view = {hipResViewFormatNone, 2, 2, 5, 0, 0, 2, 3};
  REQUIRE(sample(texture_of(layers, sampling(), &view), Geometry::planes, {{0, 0, 0}, {0, 0, 4}}) ==
          Floats{2004, 3004});
  // 2004 is 0x44fa8000 as a float.
  view.format = hipResViewFormatUnsignedShort2;
  Texel halves = sample_whole(texture_of(layers, sampling(), &view), Geometry::planes, {{}})[0];
  REQUIRE((as_int(halves[0]) == 0x8000 && as_int(halves[1]) == 0x44fa));

  hipTextureObject_t texture;
  hipTextureDesc how = sampling();
  view.lastLayer = 5;
  HIP_FAILS(hipCreateTextureObject(&texture, &layers, &how, &view), hipErrorInvalidValue);
  view = {hipResViewFormatFloat2};
  HIP_FAILS(hipCreateTextureObject(&texture, &layers, &how, &view), hipErrorInvalidValue);
}

TEST_CASE("a texture over memory that it cannot read is refused", IMAGES "[coxa]") {
  DeviceArray<float> memory(1024);
  alignas(256) static float pageable[64];
  hipArray_t freed = new_ramp({4, 0, 0});
  HIP_OK(hipFreeArray(freed));
  hipTextureDesc how = sampling();
  hipTextureObject_t texture;
  for (hipResourceDesc resource :
       {linear_floats(memory.get(), 1025), linear_floats(memory.get(), 0), linear_floats(memory.get() + 1, 8),
        linear_floats(pageable, 8), pitched_floats(memory.get(), 4, 17, 256),
        pitched_floats(memory.get(), 4, 2, 128), pitched_floats(memory.get(), 65, 2, 256),
        pitched_floats(memory.get(), 4, 0, 256), resource_of(freed)}) {
    HIP_FAILS(hipCreateTextureObject(&texture, &resource, &how, nullptr), hipErrorInvalidValue);
  }
}

TEST_CASE("a texture that is destroyed still serves the work that was queued", IMAGES "[coxa]") {
  auto texture = texture_of(resource_of(new_ramp({4, 0, 0})));
  hipResourceDesc other = resource_of(new_ramp({1, 0, 0}));
  DeviceArray<At> place(std::vector<At>{{2.5f}});
  DeviceArray<float> texel(4);
  Stream stream;
  {
    HostGate gate(stream);
    HIP_OK(launch(sample_texture, one_thread(stream), texture, Geometry::line, place.get(), texel.get()));
    HIP_OK(hipDestroyTextureObject(texture));
    HIP_FAILS(hipDestroyTextureObject(texture), hipErrorInvalidValue);
    for (int i = 0; i < 100; i++) texture_of(other);
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(texel.read()[0] == 12);
}

TEST_CASE("a peer samples an array that is on another GPU", IMAGES "[coxa]") {
  skip_unless_peers();
  hipArray_t array = new_ramp({4, 2, 0});
  HIP_OK(hipSetDevice(1));
  REQUIRE(sample(texture_of(resource_of(array)), Geometry::plane, {{1.5f, 1.5f}}) == Floats{108});
  REQUIRE(read_floats(array) == ramp_of({4, 2, 0}));
}

TEST_CASE("a GPU refuses the textures that it cannot sample", "[images][coxa][gfx90a][gfx942]") {
  hipArray_t array;
  int has_images;
  HIP_OK(hipDeviceGetAttribute(&has_images, hipDeviceAttributeImageSupport, 0));
  REQUIRE(bool(has_images) == (gpu_name() == "gfx90a"));
  if (!has_images) {
    HIP_FAILS(hipMallocArray(&array, &kOneFloat, 4, 4, 0), hipErrorNotSupported);
    return;
  }
  hipTextureObject_t texture;
  hipTextureDesc how = sampling(hipAddressModeClamp, hipFilterModeLinear, true);
  for (hipResourceDesc resource : {resource_of(new_ramp({2, 2, 2})), resource_of(new_mipmap({4, 4, 0}, 2))})
    HIP_FAILS(hipCreateTextureObject(&texture, &resource, &how, nullptr), hipErrorNotSupported);
}
