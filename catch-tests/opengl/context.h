// OpenGL contexts with no window, of the kind that `with-radeonsi` has prepared for.
#pragma once

// Catch2 comes first, because Xlib defines macros with the names of its enumerators.
#include "support/gpu.h"

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glx.h>
#include <hip/hip_gl_interop.h>

// radeonsi needs a GPU that can draw.
#define OPENGL "[coxa][gfx906][gfx1030][gfx1100][gfx1201]"
// The newer Mesa, which the cases for EGL use, copies textures by drawing, and the simulator draws nothing.
#define COPIES_TEXTURES OPENGL "[glx]"

class GlContext {
 public:
  // The new context is current.
  explicit GlContext(const GlContext* sharing_with = nullptr) {
    if (is_glx()) {
      const int wanted[] = {GLX_DRAWABLE_TYPE, GLX_PBUFFER_BIT, 0}, version[] = {0};
      int count = 0;
      GLXFBConfig* configs = glXChooseFBConfig(x_display(), 0, wanted, &count);
      REQUIRE(count > 0);
      auto create = reinterpret_cast<PFNGLXCREATECONTEXTATTRIBSARBPROC>(
          glXGetProcAddress(reinterpret_cast<const GLubyte*>("glXCreateContextAttribsARB")));
      glx_ = create(x_display(), configs[0], sharing_with ? sharing_with->glx_ : nullptr, true, version);
      const int size[] = {GLX_PBUFFER_WIDTH, 8, GLX_PBUFFER_HEIGHT, 8, 0};
      surface_ = glXCreatePbuffer(x_display(), configs[0], size);
    } else {
      REQUIRE(eglInitialize(egl_display(), nullptr, nullptr));
      REQUIRE(eglBindAPI(EGL_OPENGL_API));
      egl_ = eglCreateContext(egl_display(), nullptr, sharing_with ? sharing_with->egl_ : nullptr, nullptr);
    }
    make_current();
    alive_++;
  }
  GlContext(const GlContext&) = delete;

  // Only closing the display ends radeonsi's compiler threads, which LLVM's destructors would crash at exit.
  ~GlContext() {
    leave();
    if (is_glx())
      glXDestroyContext(x_display(), glx_);
    else
      eglDestroyContext(egl_display(), egl_);
    if (--alive_ > 0) return;
    if (is_glx())
      XCloseDisplay(x_display());
    else
      eglTerminate(egl_display());
  }

  void make_current() const {
    if (is_glx())
      REQUIRE(glXMakeCurrent(x_display(), surface_, glx_));
    else
      REQUIRE(eglMakeCurrent(egl_display(), nullptr, nullptr, egl_));
  }

  static bool is_glx() {
    const char* kind = getenv("COXA_TEST_GL");
    return kind && std::string(kind) == "glx";
  }

  static void leave() {
    if (is_glx())
      glXMakeCurrent(x_display(), 0, nullptr);
    else
      eglMakeCurrent(egl_display(), nullptr, nullptr, nullptr);
  }

 private:
  static Display* x_display() {
    static Display* display = XOpenDisplay(nullptr);
    REQUIRE(display);
    return display;
  }
  static EGLDisplay egl_display() {
    return eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, nullptr, nullptr);
  }

  static inline int alive_ = 0;
  GLXContext glx_ = nullptr;
  GLXPbuffer surface_ = 0;
  EGLContext egl_ = nullptr;
};
