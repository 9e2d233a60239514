// The destructors of user objects are the application's code, and may want its locks.
#include <mutex>

#include "graphs.h"
#include "support/process.h"

#if HIP_VERSION_MAJOR >= 6
namespace {

std::mutex application_lock;
std::atomic<int> entered, destroyed;

hipUserObject_t new_locking_object() {
  auto destroy = [](void*) {
    entered++;
    std::lock_guard held(application_lock);
    destroyed++;
  };
  hipUserObject_t object;
  HIP_OK(hipUserObjectCreate(&object, &application_lock, destroy, 1, hipUserObjectNoDestructorSync));
  return object;
}

// Launches a graph that has the only reference to a new object, and destroys it while it is queued.
void launch_and_destroy(hipStream_t stream) {
  hipGraph_t graph;
  hipGraphNode_t node;
  HIP_OK(hipGraphCreate(&graph, 0));
  HIP_OK(hipGraphAddEmptyNode(&node, graph, nullptr, 0));
  HIP_OK(hipGraphRetainUserObject(graph, new_locking_object(), 1, hipGraphUserObjectMove));
  hipGraphExec_t exec = instantiate(graph);
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipGraphDestroy(graph));
  HIP_OK(hipGraphExecDestroy(exec));
}

}  // namespace

TEST_CASE("a destructor that waits for the application's lock holds up no call", "[coxa][gfx908]") {
  Stream stream;
  Event shared(hipEventInterprocess | hipEventDisableTiming);
  std::unique_lock held(application_lock);
  HostGate gate(stream);
  launch_and_destroy(stream);
  HIP_OK(hipEventRecord(shared, stream));
  gate.open();
  HIP_OK(hipDeviceSynchronize());
  wait_until([] { return entered == 1; });
  HIP_OK(hipEventQuery(shared));
  HIP_OK(hipUserObjectRelease(new_locking_object(), 1));
  require_gpu_works();
  REQUIRE(destroyed == 0);
  held.unlock();
  wait_until([] { return destroyed == 2; });
}

TEST_CASE("a quick destructor has run when the call that let its object go returns", "[coxa]") {
  HIP_OK(hipUserObjectRelease(new_locking_object(), 1));
  REQUIRE(destroyed == 1);
  Stream stream;
  HIP_OK(delay(stream, 20));
  launch_and_destroy(stream);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(destroyed == 2);
}
#endif
