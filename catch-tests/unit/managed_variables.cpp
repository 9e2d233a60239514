// The life of a __managed__ variable, from the loading of its library to its closing or the exit.
#include <dlfcn.h>

#include "support/gpu.h"
#include "support/process.h"

namespace {

constexpr size_t kTableBytes = 16 * MiB;

class ManagedLibrary {
 public:
  ManagedLibrary() : library_(dlopen(fixture_path("plugin-managed.so").c_str(), RTLD_NOW)) {
    REQUIRE(library_ != nullptr);
  }

  int* table() const { return function<int*()>("managed_table_address")(); }
  int* number() const { return function<int*()>("managed_number_address")(); }
  hipError_t double_number(hipStream_t stream = nullptr) const {
    return launch(function<void()>("double_managed_number"), one_thread(stream));
  }
  // Has one of its last destructors call `words` with the address of the number.
  void set_last_words(void (*words)(int*)) const { function<void(void (*)(int*))>("set_last_words")(words); }
  void close() { REQUIRE(dlclose(library_) == 0); }

 private:
  template <typename Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(library_, name));
  }

  void* library_;
};

void require_known_to_every_call(const ManagedLibrary& library) {
  int* table = library.table();
  REQUIRE(attributes_of(table + 5).isManaged == 1);
  REQUIRE(read_int(library.number()) == 7);
  HIP_OK(hipMemcpy(table, counting(100).data(), 100 * sizeof(int), hipMemcpyHostToDevice));
  HIP_OK(hipMemset(table, 0, sizeof(int)));
  HIP_OK(hipMemAdvise(table, kTableBytes, hipMemAdviseSetReadMostly, 0));
  HIP_OK(hipMemPrefetchAsync(table, kTableBytes, 0, nullptr));
  // A kernel of another bundle, so that the library's own is still not loaded.
  HIP_OK(launch(add, threads(100), table, 100, 1));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(std::vector<int>(table, table + 100), counting(100, 1));
}

int& last_value = new_shared<int>();

}  // namespace

TEST_CASE("a managed variable that is there before HIP starts is known before any launch", "[coxa]") {
  require_known_to_every_call(ManagedLibrary());
}

TEST_CASE("a managed variable of a library that is opened later is known before any launch", "[coxa]") {
  require_gpu_works();
  require_known_to_every_call(ManagedLibrary());
}

TEST_CASE("closing a library forgets and frees its managed variables", "[coxa]") {
  require_gpu_works();
  const size_t resident = resident_bytes();
  for (int round = 0; round < 6; round++) {
    ManagedLibrary library;
    int* table = library.table();
    memset(table, 1, kTableBytes);
    HIP_OK(library.double_number());
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(*library.number() == 14);
    library.close();
    HIP_FAILS(hipMemset(table, 0, sizeof(int)), hipErrorInvalidValue);
  }
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(resident_bytes() < resident + 2 * kTableBytes);
}

TEST_CASE("a closed library's managed variables last for its kernels and its destructors", "[coxa]") {
  Stream stream;
  ManagedLibrary library;
  *library.number() = 21;
  library.set_last_words([](int* number) { last_value = *number; });
  KernelGate gate(stream);
  HIP_OK(library.double_number(stream));
  library.close();
  REQUIRE(last_value == 21);
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
}

TEST_CASE("a managed variable still works in destructors at exit", "[coxa]") {
  in_child([] {
    ManagedLibrary library;
    HIP_OK(library.double_number());
    HIP_OK(hipDeviceSynchronize());
    library.set_last_words([](int* number) {
      const int before = *number;
      if (hipMemset(number, 0, sizeof(int)) == hipSuccess && *number == 0) last_value = before;
    });
  });
  REQUIRE(last_value == 14);
}
