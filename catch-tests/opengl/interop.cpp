// Sharing OpenGL's buffers and textures. The simulator draws nothing, so these cases keep to what radeonsi
// does with copies and compute shaders.
#include <thread>

#include "support/images.h"
#include "support/process.h"

// This comes last, for the sake of Xlib's macros.
#include "context.h"

namespace {

using Resource = hipGraphicsResource_t;

GLuint new_buffer(const std::vector<int>& values, GLenum usage = GL_DYNAMIC_COPY) {
  GLuint buffer;
  glCreateBuffers(1, &buffer);
  glNamedBufferData(buffer, values.size() * sizeof(int), values.data(), usage);
  return buffer;
}

std::vector<int> read_buffer(GLuint buffer, size_t count) {
  std::vector<int> values(count);
  glGetNamedBufferSubData(buffer, 0, count * sizeof(int), values.data());
  return values;
}

GLuint new_texture(GLenum target, GLenum format, int width, int height, int levels = 1, int layers = 0) {
  GLuint texture;
  glCreateTextures(target, 1, &texture);
  if (layers == 0 || target == GL_TEXTURE_CUBE_MAP)
    glTextureStorage2D(texture, levels, format, width, height);
  else
    glTextureStorage3D(texture, levels, format, width, height, layers);
  REQUIRE(glGetError() == GL_NO_ERROR);
  return texture;
}

Resource registered(GLuint buffer) {
  Resource resource;
  HIP_OK(hipGraphicsGLRegisterBuffer(&resource, buffer, hipGraphicsRegisterFlagsNone));
  return resource;
}

Resource registered(GLuint image, GLenum target) {
  Resource resource;
  HIP_OK(hipGraphicsGLRegisterImage(&resource, image, target, hipGraphicsRegisterFlagsSurfaceLoadStore));
  return resource;
}

int* map_ints(Resource resource, size_t count, hipStream_t stream = nullptr) {
  HIP_OK(hipGraphicsMapResources(1, &resource, stream));
  void* address;
  size_t bytes;
  HIP_OK(hipGraphicsResourceGetMappedPointer(&address, &bytes, resource));
  REQUIRE(bytes == count * sizeof(int));
  return static_cast<int*>(address);
}

hipArray_t array_of(Resource resource, unsigned level = 0) {
  hipArray_t array;
  HIP_OK(hipGraphicsSubResourceGetMappedArray(&array, resource, 0, level));
  return array;
}

void map(Resource resource) { HIP_OK(hipGraphicsMapResources(1, &resource)); }
void unmap(Resource resource, hipStream_t stream = nullptr) {
  HIP_OK(hipGraphicsUnmapResources(1, &resource, stream));
}

// From Mesa 25 on, radeonsi keeps an exported texture compressed on RDNA 3 unless it is told not to.
void keep_exports_plain_on_rdna3() {
  if (gpu_name() == "gfx1100") setenv("AMD_DEBUG", "noexporteddcc", true);
}

// Before RDNA, radeonsi writes a compressed texture only by drawing.
void keep_textures_plain_on_gfx9() {
  if (gpu_name() == "gfx906") setenv("AMD_DEBUG", "nodcc", true);
}

}  // namespace

TEST_CASE("OpenGL and a stream take turns with a buffer, with no wait but the map and the unmap", OPENGL) {
  GlContext context;
  unsigned found = 0;
  int devices[2] = {-1, -1};
  HIP_OK(hipGLGetDevices(&found, devices, 2, hipGLDeviceListAll));
  REQUIRE((found == 1 && devices[0] == 0 && devices[1] == -1));

  Stream stream;
  // radeonsi keeps a small buffer inside a larger one, and moves it out at the export.
  for (size_t count : {5, 70000}) {
    for (GLenum usage : {GL_STATIC_DRAW, GL_STREAM_READ}) {
      GLuint shared = new_buffer(counting(count), usage);
      Resource resource = registered(shared);
      REQUIRE_SAME(read_ints(map_ints(resource, count), count), counting(count));
      unmap(resource);
      for (int frame = 1; frame <= 3; frame++) {
        CAPTURE(count, usage, frame);
        GLuint other = new_buffer(counting(count, frame * 1000));
        glCopyNamedBufferSubData(other, shared, 0, 0, count * sizeof(int));
        int* values = map_ints(resource, count, stream);
        if (frame == 3) HIP_OK(delay(stream, 20));
        HIP_OK(launch(add, threads(count, stream), values, count, 7));
        unmap(resource, stream);
        glCopyNamedBufferSubData(shared, other, 0, 0, count * sizeof(int));
        REQUIRE_SAME(read_buffer(other, count), counting(count, frame * 1000 + 7));
      }
      HIP_OK(hipGraphicsUnregisterResource(resource));
    }
  }
  REQUIRE(glGetError() == GL_NO_ERROR);
}

TEST_CASE("a map follows an object to new storage, and only in the object's own context", OPENGL) {
  keep_exports_plain_on_rdna3();
  GlContext first;
  GLuint buffer = new_buffer(counting(100));
  Resource resource = registered(buffer);
  int* before = map_ints(resource, 100);
  unmap(resource);
  REQUIRE(map_ints(resource, 100) == before);
  unmap(resource);
  glNamedBufferData(buffer, 300 * sizeof(int), counting(300, 9).data(), GL_DYNAMIC_COPY);
  REQUIRE_SAME(read_ints(map_ints(resource, 300), 300), counting(300, 9));
  unmap(resource);

  GLuint texture;
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_R32F, 8, 8, 0, GL_RED, GL_FLOAT, nullptr);
  Resource image = registered(texture, GL_TEXTURE_2D);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_R32F, 20, 20, 0, GL_RED, GL_FLOAT, nullptr);
  map(image);
  REQUIRE(extent_of(array_of(image)).width == 20);

  GlContext stranger;
  REQUIRE(new_buffer(counting(50)) == buffer);
  REQUIRE_SAME(read_ints(map_ints(resource, 300), 300), counting(300, 9));
  unmap(resource);

  GlContext sharer(&first);
  glCopyNamedBufferSubData(new_buffer(counting(300, 77)), buffer, 0, 0, 300 * sizeof(int));
  REQUIRE_SAME(read_ints(map_ints(resource, 300), 300), counting(300, 77));
}

TEST_CASE("an OpenGL shader and a copy take turns with each level of a layered texture", OPENGL) {
  keep_exports_plain_on_rdna3();
  GlContext context;
  const char* source = R"(#version 430
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(r32f, binding = 0) uniform image2DArray image;
    void main() {
      ivec3 at = ivec3(gl_GlobalInvocationID);
      imageStore(image, at, imageLoad(image, at) + float(100 * at.y + 4 * at.x + 1000 * at.z + 4));
    })";
  glUseProgram(glCreateShaderProgramv(GL_COMPUTE_SHADER, 1, &source));
  constexpr unsigned kLevels = 4, kLayers = 2;
  GLuint texture = new_texture(GL_TEXTURE_2D_ARRAY, GL_R32F, 70, 37, kLevels, kLayers);
  Resource resource = registered(texture, GL_TEXTURE_2D_ARRAY);
  for (unsigned level = 0; level < kLevels; level++) {
    CAPTURE(level);
    hipExtent extent = {70u >> level, 37u >> level, kLayers};
    std::vector<float> texels = ramp_of(extent);
    map(resource);
    hipMemcpy3DParms copy = copy_into(array_of(resource, level), texels.data());
    HIP_OK(hipMemcpy3D(&copy));
    unmap(resource);
    glBindImageTexture(0, texture, level, true, 0, GL_READ_WRITE, GL_R32F);
    glDispatchCompute((extent.width + 7) / 8, (extent.height + 7) / 8, kLayers);
    map(resource);
    for (float& texel : texels) texel *= 2;
    REQUIRE_SAME(read_floats(array_of(resource, level)), texels);
    unmap(resource);
  }
  REQUIRE(glGetError() == GL_NO_ERROR);
}

TEST_CASE("every level and layer of an OpenGL texture is sampled and copied, both ways", COPIES_TEXTURES) {
  keep_textures_plain_on_gfx9();
  GlContext context;
  struct {
    GLenum target;
    unsigned width, height, levels, layers;
  } const textures[] = {{GL_TEXTURE_2D, 67, 35, 7, 0},       {GL_TEXTURE_2D, 300, 1, 1, 0},
                        {GL_TEXTURE_2D, 128, 120, 1, 0},     {GL_TEXTURE_RECTANGLE, 33, 21, 1, 0},
                        {GL_TEXTURE_2D_ARRAY, 19, 11, 3, 3}, {GL_TEXTURE_CUBE_MAP, 12, 12, 2, 6}};
  for (auto [target, width, height, levels, layers] : textures) {
    GLuint texture = new_texture(target, GL_R32F, width, height, levels, layers);
    std::vector<hipExtent> extents;
    for (unsigned level = 0; level < levels; level++) {
      hipExtent extent = {std::max(width >> level, 1u), std::max(height >> level, 1u), layers};
      std::vector<float> texels = ramp_of(extent, level);
      if (layers)
        glTextureSubImage3D(texture, level, 0, 0, 0, extent.width, extent.height, layers, GL_RED, GL_FLOAT,
                            texels.data());
      else
        glTextureSubImage2D(texture, level, 0, 0, extent.width, extent.height, GL_RED, GL_FLOAT,
                            texels.data());
      extents.push_back(extent);
    }
    Resource resource = registered(texture, target);
    map(resource);
    Geometry geometry = layers ? Geometry::planes : Geometry::plane;
    for (unsigned level = 0; level < levels; level++) {
      INFO("target " << target << ", level " << level);
      hipArray_t array = array_of(resource, level);
      auto sampled = texture_of(resource_of(array), sampling(hipAddressModeClamp, hipFilterModePoint, true));
      REQUIRE_SAME(sample(sampled, geometry, middles(extents[level], geometry, 0)),
                   ramp_of(extents[level], level));
      REQUIRE_SAME(read_floats(array), ramp_of(extents[level], level));
      std::vector<float> others = ramp_of(extents[level], level + 20);
      hipMemcpy3DParms copy = copy_into(array, others.data());
      HIP_OK(hipMemcpy3D(&copy));
    }
    hipArray_t none;
    HIP_FAILS(hipGraphicsSubResourceGetMappedArray(&none, resource, 0, levels), hipErrorInvalidValue);
    HIP_FAILS(hipGraphicsSubResourceGetMappedArray(&none, resource, 1, 0),
              layers ? hipErrorNotSupported : hipErrorInvalidValue);
    unmap(resource);
    for (unsigned level = 0; level < levels; level++) {
      std::vector<float> expected = ramp_of(extents[level], level + 20), texels(expected.size());
      glGetTextureImage(texture, level, GL_RED, GL_FLOAT, texels.size() * sizeof(float), texels.data());
      REQUIRE_SAME(texels, expected);
    }
    HIP_OK(hipGraphicsUnregisterResource(resource));
  }
}

TEST_CASE("a kernel writes a renderbuffer, and a view of a texture's second level", COPIES_TEXTURES) {
  keep_textures_plain_on_gfx9();
  GlContext context;
  GLuint texture = new_texture(GL_TEXTURE_2D, GL_R32F, 24, 16, 2), renderbuffer, view;
  std::vector<float> texels = ramp_of({12, 8, 0});
  glTextureSubImage2D(texture, 1, 0, 0, 12, 8, GL_RED, GL_FLOAT, texels.data());
  glGenTextures(1, &view);
  glTextureView(view, GL_TEXTURE_2D, texture, GL_R32F, 1, 1, 0, 1);
  glCreateRenderbuffers(1, &renderbuffer);
  glNamedRenderbufferStorage(renderbuffer, GL_R32F, 12, 8);
  for (float& texel : texels) texel = -texel;

  for (auto [name, target] : {std::pair{view, GL_TEXTURE_2D}, {renderbuffer, GL_RENDERBUFFER}}) {
    Resource resource = registered(name, target);
    if (target == GL_RENDERBUFFER)
      glCopyImageSubData(texture, GL_TEXTURE_2D, 1, 0, 0, 0, name, target, 0, 0, 0, 0, 12, 8, 1);
    map(resource);
    HIP_OK(launch(negate_surface, {1, {12, 8}}, surface_of(array_of(resource)), Geometry::plane));
    unmap(resource);
    if (target == GL_RENDERBUFFER)
      glCopyImageSubData(name, target, 0, 0, 0, 0, texture, GL_TEXTURE_2D, 1, 0, 0, 0, 12, 8, 1);
    std::vector<float> back(texels.size());
    glGetTextureImage(texture, 1, GL_RED, GL_FLOAT, back.size() * sizeof(float), back.data());
    REQUIRE_SAME(back, texels);
    for (float& texel : texels) texel = -texel;
  }
}

TEST_CASE("an array has the channels of its OpenGL texture", COPIES_TEXTURES) {
  keep_textures_plain_on_gfx9();
  GlContext context;
  struct {
    GLenum stored, order, type;
    hipChannelFormatDesc in_hip;
  } const formats[] = {
      {GL_R8, GL_RED, GL_UNSIGNED_BYTE, channels(hipChannelFormatKindUnsigned, 8, 1)},
      {GL_RGBA8, GL_RGBA, GL_UNSIGNED_BYTE, channels(hipChannelFormatKindUnsigned, 8, 4)},
      {GL_SRGB8_ALPHA8, GL_RGBA, GL_UNSIGNED_BYTE, channels(hipChannelFormatKindUnsigned, 8, 4)},
      {GL_RG16I, GL_RG_INTEGER, GL_SHORT, channels(hipChannelFormatKindSigned, 16, 2)},
      {GL_RGBA16F, GL_RGBA, GL_HALF_FLOAT, channels(hipChannelFormatKindFloat, 16, 4)},
      {GL_RGBA32UI, GL_RGBA_INTEGER, GL_UNSIGNED_INT, channels(hipChannelFormatKindUnsigned, 32, 4)}};
  for (const auto& format : formats) {
    CAPTURE(format.stored);
    const hipChannelFormatDesc& expected = format.in_hip;
    auto bytes = noise(20 * 18 * (expected.x + expected.y + expected.z + expected.w) / 8, format.stored);
    // This keeps halves finite, and leaves them no NaN for a shader to change.
    for (unsigned char& byte : bytes) byte &= 0xbf;
    GLuint texture = new_texture(GL_TEXTURE_2D, format.stored, 20, 18);
    glTextureSubImage2D(texture, 0, 0, 0, 20, 18, format.order, format.type, bytes.data());
    Resource resource = registered(texture, GL_TEXTURE_2D);
    map(resource);
    hipChannelFormatDesc actual;
    HIP_OK(hipGetChannelDesc(&actual, array_of(resource)));
    REQUIRE(memcmp(&actual, &expected, sizeof actual) == 0);
    std::vector<unsigned char> back(bytes.size());
    hipMemcpy3DParms copy = copy_out_of(array_of(resource), back.data());
    HIP_OK(hipMemcpy3D(&copy));
    REQUIRE_SAME(back, bytes);
  }
}

TEST_CASE("an OpenGL image whose texels HIP would misread is refused", OPENGL) {
  GlContext context;
  auto try_register = [](GLuint name, GLenum target) {
    Resource resource;
    return hipGraphicsGLRegisterImage(&resource, name, target, 0);
  };
  for (GLenum format : {GL_DEPTH_COMPONENT32F, GL_RGB10_A2, GL_R11F_G11F_B10F, GL_COMPRESSED_RED_RGTC1})
    HIP_FAILS(try_register(new_texture(GL_TEXTURE_2D, format, 16, 16), GL_TEXTURE_2D), hipErrorNotSupported);
  HIP_FAILS(try_register(new_texture(GL_TEXTURE_3D, GL_R32F, 8, 8, 1, 8), GL_TEXTURE_3D),
            hipErrorNotSupported);

  GLuint names[2], renderbuffer;
  glGenTextures(2, names);
  glBindTexture(GL_TEXTURE_2D, names[0]);
  glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA, 8, 8, 0, GL_BGRA, GL_UNSIGNED_BYTE, nullptr);
  HIP_FAILS(try_register(names[0], GL_TEXTURE_2D), hipErrorNotSupported);
  GLuint layered = new_texture(GL_TEXTURE_2D_ARRAY, GL_R32F, 8, 8, 1, 3);
  glTextureView(names[1], GL_TEXTURE_2D, layered, GL_R32F, 0, 1, 1, 1);
  HIP_FAILS(try_register(names[1], GL_TEXTURE_2D), hipErrorNotSupported);
  glCreateRenderbuffers(1, &renderbuffer);
  glNamedRenderbufferStorageMultisample(renderbuffer, 4, GL_RGBA8, 8, 8);
  HIP_FAILS(try_register(renderbuffer, GL_RENDERBUFFER), hipErrorNotSupported);
  if (gpu_name() == "gfx1100" && !GlContext::is_glx())
    HIP_FAILS(try_register(new_texture(GL_TEXTURE_2D, GL_RGBA8, 512, 512), GL_TEXTURE_2D),
              hipErrorNotSupported);

  HIP_FAILS(try_register(layered, GL_TEXTURE_2D), hipErrorInvalidValue);
  HIP_FAILS(try_register(layered, GL_ARRAY_BUFFER), hipErrorInvalidValue);
  HIP_FAILS(try_register(999, GL_TEXTURE_2D), hipErrorInvalidValue);
  REQUIRE(glGetError() == GL_NO_ERROR);
}

TEST_CASE("a graphics resource that is used out of turn gives an error, and leaks nothing", OPENGL) {
  Resource resource;
  unsigned found;
  int device;
  HIP_FAILS(hipGLGetDevices(&found, &device, 1, hipGLDeviceListAll), hipErrorInvalidGraphicsContext);
  HIP_FAILS(hipGraphicsGLRegisterBuffer(&resource, 1, 0), hipErrorInvalidGraphicsContext);
  GlContext context;
  GLuint buffer = new_buffer(counting(64));
  HIP_FAILS(hipGraphicsGLRegisterBuffer(&resource, buffer, hipGraphicsRegisterFlagsTextureGather),
            hipErrorInvalidValue);
  resource = registered(buffer);
  void* address;
  hipArray_t array;
  HIP_FAILS(hipGraphicsResourceGetMappedPointer(&address, nullptr, resource), hipErrorNotMapped);
  HIP_FAILS(hipGraphicsUnmapResources(1, &resource), hipErrorNotMapped);
  Resource twice[] = {resource, resource};
  HIP_FAILS(hipGraphicsMapResources(2, twice), hipErrorAlreadyMapped);
  GlContext::leave();
  HIP_FAILS(hipGraphicsMapResources(1, &resource), hipErrorInvalidGraphicsContext);
  context.make_current();

  address = map_ints(resource, 64);
  HIP_FAILS(hipGraphicsMapResources(1, &resource), hipErrorAlreadyMapped);
  HIP_FAILS(hipGraphicsSubResourceGetMappedArray(&array, resource, 0, 0), hipErrorNotMappedAsArray);
  HIP_FAILS(hipGraphicsUnregisterResource(resource), hipErrorAlreadyMapped);
  Stream stream;
  hipGraph_t graph;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  HIP_FAILS(hipGraphicsUnmapResources(1, &resource, stream), hipErrorStreamCaptureUnsupported);
  HIP_FAILS(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
  HIP_OK(hipFree(address));
  unmap(resource);
  REQUIRE_SAME(read_ints(map_ints(resource, 64), 64), counting(64));

  // Neither call needs a context.
  hipError_t unmapped, unregistered;
  std::thread([&] {
    unmapped = hipGraphicsUnmapResources(1, &resource);
    unregistered = hipGraphicsUnregisterResource(resource);
  }).join();
  REQUIRE((unmapped == hipSuccess && unregistered == hipSuccess));
  HIP_FAILS(hipGraphicsMapResources(1, &resource), hipErrorInvalidHandle);

  long descriptors = open_descriptors();
  for (int round = 0; round < 20; round++) {
    resource = registered(buffer);
    address = map_ints(resource, 64);
    unmap(resource);
    HIP_OK(hipGraphicsUnregisterResource(resource));
    HIP_FAILS(hipFree(address), hipErrorInvalidValue);
  }
  REQUIRE(open_descriptors() == descriptors);

  resource = registered(buffer);
  map(resource);
  HIP_OK(hipDeviceReset());
  HIP_FAILS(hipGraphicsUnmapResources(1, &resource), hipErrorInvalidHandle);
  REQUIRE_SAME(read_buffer(buffer, 64), counting(64));
}
