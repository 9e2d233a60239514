// Graphs, built by hand and captured from streams. AMD's 5.2.3 has only their beginnings.
#include <fstream>
#include <iterator>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"

#define GRAPHS "[not-amd-5]"

namespace {

using Nodes = std::vector<hipGraphNode_t>;

hipGraph_t new_graph() {
  hipGraph_t graph;
  HIP_OK(hipGraphCreate(&graph, 0));
  return graph;
}

// A launch of append_digit, as a node takes it.
struct Append {
  Append(int* number, int digit) : number(number), digit(digit) {
    params.func = reinterpret_cast<void*>(append_digit);
    params.kernelParams = arguments;
  }
  Append(const Append&) = delete;
  int *number, digit;
  void* arguments[2] = {&number, &digit};
  hipKernelNodeParams params = {};
};

hipGraphNode_t add_append(hipGraph_t graph, const Nodes& after, int* number, int digit) {
  hipGraphNode_t node;
  Append launch(number, digit);
  HIP_OK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &launch.params));
  return node;
}

hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t exec;
  HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  return exec;
}

void run(hipGraphExec_t exec) {
  Stream stream;
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipStreamSynchronize(stream));
}

// Runs the graph on a number that starts at 0.
int result_of(hipGraphExec_t exec, const Pinned& number) {
  number[0] = 0;
  run(exec);
  return number[0];
}

hipGraph_t capture(hipStream_t stream, const std::function<void()>& work) {
  hipGraph_t graph;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  HIP_OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

size_t node_count(hipGraph_t graph) {
  size_t count;
  HIP_OK(hipGraphGetNodes(graph, nullptr, &count));
  return count;
}

hipGraphNodeType type_of(hipGraphNode_t node) {
  hipGraphNodeType type;
  HIP_OK(hipGraphNodeGetType(node, &type));
  return type;
}

}  // namespace

TEST_CASE("a graph follows its edges, not the order in which nodes were added", GRAPHS) {
  Pinned number(1);
  hipGraph_t graph = new_graph();
  hipGraphNode_t third = add_append(graph, {}, number.get(), 3),
                 first = add_append(graph, {}, number.get(), 1);
  hipGraphNode_t second = add_append(graph, {first}, number.get(), 2);
  HIP_OK(hipGraphAddDependencies(graph, &second, &third, 1));
  hipGraphExec_t exec = instantiate(graph);
  HIP_OK(hipGraphDestroy(graph));

  Stream stream;
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 9));
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 8));
  HIP_OK(hipGraphExecDestroy(exec));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 91231238);
}

TEST_CASE("fills, copies, host calls and child graphs run as nodes", GRAPHS) {
  Pinned host(1);
  DeviceArray<int> number(1);
  hipGraph_t graph = new_graph(), child = new_graph();
  add_append(child, {add_append(child, {}, number.get(), 2)}, number.get(), 3);
  hipMemsetParams set_to_1 = {};
  set_to_1.dst = number.get(), set_to_1.elementSize = 4, set_to_1.width = 1, set_to_1.height = 1,
  set_to_1.value = 1;
  hipHostNodeParams append_4 = {[](void* at) { *static_cast<int*>(at) = *static_cast<int*>(at) * 10 + 4; },
                                host.get()};

  hipGraphNode_t set, nested, empty, copied, called;
  HIP_OK(hipGraphAddMemsetNode(&set, graph, nullptr, 0, &set_to_1));
  HIP_OK(hipGraphAddChildGraphNode(&nested, graph, &set, 1, child));
  HIP_OK(hipGraphAddEmptyNode(&empty, graph, &nested, 1));
  HIP_OK(
      hipGraphAddMemcpyNode1D(&copied, graph, &empty, 1, host.get(), number.get(), 4, hipMemcpyDeviceToHost));
  HIP_OK(hipGraphAddHostNode(&called, graph, &copied, 1, &append_4));
  add_append(graph, {called}, host.get(), 5);
  REQUIRE(result_of(instantiate(graph), host) == 12345);
  // HIP 5.2 and 5.7 share a soname, yet number these differently.
  if (HIP_VERSION_MAJOR >= 6) {
    REQUIRE(type_of(set) == hipGraphNodeTypeMemset);
    REQUIRE(type_of(nested) == hipGraphNodeTypeGraph);
    REQUIRE(type_of(called) == hipGraphNodeTypeHost);
  }
}

TEST_CASE("a graph's shape can be read, edited and cloned", GRAPHS) {
  Pinned number(1);
  hipGraph_t graph = new_graph(), clone;
  hipGraphNode_t first = add_append(graph, {}, number.get(), 1),
                 second = add_append(graph, {first}, number.get(), 2);
  hipGraphNode_t third = add_append(graph, {first, second}, number.get(), 3), found[3];
  size_t count = 3;
  HIP_OK(hipGraphGetRootNodes(graph, found, &count));
  REQUIRE(Nodes(found, found + count) == Nodes{first});
  HIP_OK(hipGraphGetEdges(graph, nullptr, nullptr, &count));
  REQUIRE(count == 3);
  HIP_OK(hipGraphNodeGetDependentNodes(second, found, &count));
  REQUIRE(Nodes(found, found + count) == Nodes{third});

  HIP_OK(hipGraphClone(&clone, graph));
  HIP_OK(hipGraphNodeFindInClone(found, second, clone));
  HIP_OK(hipGraphDestroyNode(found[0]));
  REQUIRE(node_count(clone) == 2);
  REQUIRE(result_of(instantiate(clone), number) == 13);
  REQUIRE(result_of(instantiate(graph), number) == 123);
}

TEST_CASE("an instantiated graph is changed only through its own calls", GRAPHS) {
  Pinned number(1);
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = add_append(graph, {}, number.get(), 1),
                 second = add_append(graph, {first}, number.get(), 2);
  hipGraphExec_t exec = instantiate(graph);
  Append seven(number.get(), 7), eight(number.get(), 8);
  HIP_OK(hipGraphKernelNodeSetParams(first, &seven.params));
  REQUIRE(result_of(exec, number) == 12);
  HIP_OK(hipGraphExecKernelNodeSetParams(exec, second, &eight.params));
  REQUIRE(result_of(exec, number) == 18);

  hipGraphNode_t culprit;
  hipGraphExecUpdateResult outcome;
  HIP_OK(hipGraphExecUpdate(exec, graph, &culprit, &outcome));
  REQUIRE(result_of(exec, number) == 72);
  add_append(graph, {second}, number.get(), 3);
  HIP_FAILS(hipGraphExecUpdate(exec, graph, &culprit, &outcome), hipErrorGraphExecUpdateFailure);
  REQUIRE(outcome == hipGraphExecUpdateErrorTopologyChanged);
  REQUIRE(result_of(exec, number) == 72);
}

TEST_CASE("changing a graph does not affect a launch that is still queued", "[coxa]") {
  Pinned number(1);
  Stream stream;
  hipGraph_t graph = new_graph();
  hipGraphNode_t node = add_append(graph, {}, number.get(), 1);
  hipGraphExec_t exec = instantiate(graph);
  KernelGate gate(stream);
  for (int digit = 2; digit <= 4; digit++) {
    HIP_OK(hipGraphLaunch(exec, stream));
    Append next(number.get(), digit);
    HIP_OK(hipGraphExecKernelNodeSetParams(exec, node, &next.params));
  }
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 123);
}

TEST_CASE("captured work runs only when its graph is launched", GRAPHS) {
  Stream stream;
  Pinned in(500), out(500);
  DeviceArray<int> values(500);
  hipGraph_t graph = capture(stream, [&] {
    hipStreamCaptureStatus status;
    HIP_OK(hipStreamIsCapturing(stream, &status));
    REQUIRE(status == hipStreamCaptureStatusActive);
    HIP_OK(hipMemcpyAsync(values.get(), in.get(), values.bytes(), hipMemcpyHostToDevice, stream));
    HIP_OK(launch(add, threads(500, stream), values.get(), 500, 3));
    HIP_OK(hipMemcpyAsync(out.get(), values.get(), values.bytes(), hipMemcpyDeviceToHost, stream));
  });
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(out[0] == 0);
  REQUIRE(node_count(graph) == 3);

  hipGraphExec_t exec = instantiate(graph);
  for (int first : {10, 20}) {
    for (int i = 0; i < 500; i++) in[i] = first + i;
    run(exec);
    REQUIRE_SAME(out.read(), counting(500, first + 3));
  }
}

TEST_CASE("events fork and join a capture", GRAPHS) {
  Stream main, side;
  Event forked, joined;
  Pinned numbers(2);
  hipGraph_t graph = capture(main, [&] {
    HIP_OK(launch(fill, threads(2, main), numbers.get(), 2, 1));
    HIP_OK(hipEventRecord(forked, main));
    HIP_OK(hipStreamWaitEvent(side, forked, 0));
    HIP_OK(launch(append_digit, one_thread(main), numbers.get(), 3));
    HIP_OK(launch(append_digit, one_thread(side), numbers.get() + 1, 4));
    HIP_OK(hipEventRecord(joined, side));
    HIP_OK(hipStreamWaitEvent(main, joined, 0));
    HIP_OK(launch(add, threads(2, main), numbers.get(), 2, 100));
  });
  size_t edges;
  HIP_OK(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
  REQUIRE(edges == 4);
  run(instantiate(graph));
  REQUIRE(numbers.read() == std::vector{113, 124});
}

TEST_CASE("a call that cannot be captured spoils the capture, but not the stream", "[coxa]") {
  Stream stream;
  hipGraph_t graph;
  Pinned number(1);
  HIP_FAILS(hipStreamEndCapture(stream, &graph), hipErrorIllegalState);
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP_FAILS(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal), hipErrorIllegalState);
  HIP_FAILS(hipStreamSynchronize(stream), hipErrorStreamCaptureUnsupported);
  HIP_FAILS(hipStreamEndCapture(stream, &graph), hipErrorStreamCaptureInvalidated);
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 1));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 1);
}

TEST_CASE("a capture must be joined, and ended by its own thread", GRAPHS) {
  Stream main, side;
  Event forked;
  hipGraph_t graph;
  HIP_OK(hipStreamBeginCapture(main, hipStreamCaptureModeThreadLocal));
  HIP_OK(hipEventRecord(forked, main));
  HIP_OK(hipStreamWaitEvent(side, forked, 0));
  HIP_OK(launch(nothing, one_thread(side)));
  HIP_OK(launch(nothing, one_thread(main)));
  HIP_FAILS(hipStreamEndCapture(main, &graph), hipErrorStreamCaptureUnjoined);

  Stream other;
  hipError_t elsewhere;
  HIP_OK(hipStreamBeginCapture(other, hipStreamCaptureModeThreadLocal));
  std::thread([&] { elsewhere = hipStreamEndCapture(other, &graph); }).join();
  HIP_FAILS(elsewhere, hipErrorStreamCaptureWrongThread);
}

TEST_CASE("a cycle, and a destroyed graph or node, are refused", "[coxa]") {
  Pinned number(1);
  hipGraph_t graph = new_graph();
  hipGraphNode_t first = add_append(graph, {}, number.get(), 1),
                 second = add_append(graph, {first}, number.get(), 2);
  hipGraphExec_t exec = instantiate(graph), cyclic;
  hipGraphNodeType type;
  if (hipGraphAddDependencies(graph, &second, &first, 1) == hipSuccess) {
    HIP_FAILS(hipGraphInstantiate(&cyclic, graph, nullptr, nullptr, 0), hipErrorInvalidValue);
  }
  HIP_OK(hipGraphDestroy(graph));
  HIP_OK(hipGraphExecDestroy(exec));
  REQUIRE(hipGraphDestroy(graph) != hipSuccess);
  HIP_FAILS(hipGraphNodeGetType(first, &type), hipErrorInvalidValue);
  HIP_FAILS(hipGraphLaunch(exec, nullptr), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("a graph reads pageable memory at each launch, and has written it when the launch returns",
          "[coxa]") {
  Stream stream;
  int in = 0, out = 0;
  DeviceArray<int> number(1);
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    HIP_OK(hipMemcpyAsync(number.get(), &in, sizeof in, hipMemcpyHostToDevice, stream));
    HIP_OK(launch(append_digit, one_thread(stream), number.get(), 7));
    HIP_OK(hipMemcpyAsync(&out, number.get(), sizeof out, hipMemcpyDeviceToHost, stream));
  }));
  for (in = 1; in <= 3; in++) {
    HIP_OK(hipGraphLaunch(exec, stream));
    REQUIRE(out == in * 10 + 7);
  }
}

TEST_CASE("the branches of a graph run side by side", "[coxa]") {
  Stream main, side;
  Event forked, joined;
  Pinned word(1), values(1);
  run(instantiate(capture(main, [&] {
    HIP_OK(hipEventRecord(forked, main));
    HIP_OK(hipStreamWaitEvent(side, forked, 0));
    HIP_OK(launch(spin_until_set, one_thread(main), word.get()));
    HIP_OK(launch(fill_then_set, one_thread(side), values.get(), 1, word.get()));
    HIP_OK(hipEventRecord(joined, side));
    HIP_OK(hipStreamWaitEvent(main, joined, 0));
  })));
  REQUIRE(word[0] != 0);
}

TEST_CASE("launches of one graph on two streams take turns", "[coxa]") {
  Stream first, second;
  Pinned number(1);
  hipGraph_t graph = new_graph();
  add_append(graph, {}, number.get(), 1);
  hipGraphExec_t exec = instantiate(graph);
  HostGate gate(first);
  HIP_OK(hipGraphLaunch(exec, first));
  HIP_OK(hipGraphLaunch(exec, second));
  sleep_ms(20);
  REQUIRE(number[0] == 0);
  gate.open();
  HIP_OK(hipStreamSynchronize(second));
  REQUIRE(number[0] == 11);
}

TEST_CASE("a graph may record an event of another device", "[coxa]") {
  skip_unless_two_gpus();
  Pinned number(1);
  hipGraph_t graph = new_graph();
  hipGraphNode_t kernel = add_append(graph, {}, number.get(), 5), record;
  HIP_OK(hipSetDevice(1));
  Event done;
  Stream elsewhere;
  HIP_OK(hipGraphAddEventRecordNode(&record, graph, &kernel, 1, done));
  HIP_OK(hipGraphLaunch(instantiate(graph), elsewhere));
  HIP_OK(hipEventSynchronize(done));
  REQUIRE(number[0] == 5);
}

TEST_CASE("unless a capture is relaxed, waiting for any stream spoils it", GRAPHS) {
  Stream captured, other;
  hipGraph_t graph;
  HIP_OK(hipStreamBeginCapture(captured, hipStreamCaptureModeRelaxed));
  HIP_OK(hipStreamSynchronize(other));
  HIP_OK(hipStreamEndCapture(captured, &graph));
  HIP_OK(hipStreamBeginCapture(captured, hipStreamCaptureModeGlobal));
  HIP_FAILS(hipStreamSynchronize(other), hipErrorStreamCaptureUnsupported);
  HIP_FAILS(hipStreamEndCapture(captured, &graph), hipErrorStreamCaptureInvalidated);
}

TEST_CASE("a node that copies to a symbol refuses host memory that is called device memory", "[coxa]") {
  hipGraphNode_t node;
  int on_host = 0;
  HIP_FAILS(hipGraphAddMemcpyNodeToSymbol(&node, new_graph(), nullptr, 0, table_symbol(), &on_host,
                                          sizeof on_host, 0, hipMemcpyDeviceToDevice),
            hipErrorInvalidValue);
}

TEST_CASE("an instantiated copy takes new pointers, but no new direction", GRAPHS) {
  DeviceArray<int> first(counting(4)), second(counting(4, 10)), to(4);
  hipGraph_t graph = new_graph();
  hipGraphNode_t node;
  HIP_OK(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, to.get(), first.get(), 16, hipMemcpyDefault));
  hipGraphExec_t exec = instantiate(graph);
  auto copy_second = [&](hipMemcpyKind kind) {
    return hipGraphExecMemcpyNodeSetParams1D(exec, node, to.get(), second.get(), 16, kind);
  };
  for (hipMemcpyKind kind : {hipMemcpyHostToDevice, hipMemcpyDeviceToHost, hipMemcpyKind(7)})
    HIP_FAILS(copy_second(kind), hipErrorInvalidValue);
  run(exec);
  REQUIRE_SAME(read_ints(to.get(), 4), counting(4));
  HIP_OK(copy_second(hipMemcpyDefault));
  run(exec);
  REQUIRE_SAME(read_ints(to.get(), 4), counting(4, 10));
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("instantiating reports a bad upload stream in its parameters too", "[coxa]") {
  hipGraphExec_t exec;
  hipGraphInstantiateParams params = {};
  params.flags = hipGraphInstantiateFlagUpload | hipGraphInstantiateFlagUseNodePriority;
  HIP_OK(hipGraphInstantiateWithParams(&exec, new_graph(), &params));
  params.uploadStream = Stream();
  REQUIRE(hipGraphInstantiateWithParams(&exec, new_graph(), &params) != hipSuccess);
  REQUIRE(params.result_out == hipGraphInstantiateError);
}

TEST_CASE("a kernel node keeps its attributes when it gets new parameters", "[coxa]") {
  hipGraphNode_t node = add_append(new_graph(), {}, nullptr, 1);
  hipKernelNodeAttrValue value = {};
  value.cooperative = 2;
  HIP_OK(hipGraphKernelNodeSetAttribute(node, hipKernelNodeAttributeCooperative, &value));
  Append other(nullptr, 2);
  HIP_OK(hipGraphKernelNodeSetParams(node, &other.params));
  value = {};
  HIP_OK(hipGraphKernelNodeGetAttribute(node, hipKernelNodeAttributeCooperative, &value));
  REQUIRE(value.cooperative == 2);
}

TEST_CASE("releasing a user object too often destroys it once", "[coxa]") {
  int destroyed = 0;
  hipUserObject_t object;
  HIP_OK(hipUserObjectCreate(
      &object, &destroyed, [](void* count) { ++*static_cast<int*>(count); }, 1,
      hipUserObjectNoDestructorSync));
  HIP_OK(hipUserObjectRelease(object, 2));
  REQUIRE(destroyed == 0);
  for (int time = 0; time < 2; time++) HIP_OK(hipUserObjectRelease(object, 1));
  REQUIRE(destroyed == 1);
}

TEST_CASE("a disabled node is skipped, and keeps its neighbours in order") {
  Pinned number(1);
  hipGraph_t graph = new_graph();
  hipGraphNode_t middle = add_append(graph, {add_append(graph, {}, number.get(), 1)}, number.get(), 2);
  add_append(graph, {middle}, number.get(), 3);
  hipGraphExec_t exec = instantiate(graph);
  HIP_OK(hipGraphNodeSetEnabled(exec, middle, 0));
  REQUIRE(result_of(exec, number) == 13);
  HIP_OK(hipGraphNodeSetEnabled(exec, middle, 1));
  REQUIRE(result_of(exec, number) == 123);
}

TEST_CASE("a captured allocation has memory in every launch") {
  Stream stream;
  Pinned out(256);
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    int* scratch;
    HIP_OK(hipMallocAsync(&scratch, KiB, stream));
    HIP_OK(launch(copy, threads(256, stream), scratch, out.get(), 256));
    HIP_OK(launch(add, threads(256, stream), scratch, 256, 5));
    HIP_OK(launch(copy, threads(256, stream), out.get(), scratch, 256));
    HIP_OK(hipFreeAsync(scratch, stream));
  }));
  for (int round = 0; round < 3; round++) run(exec);
  REQUIRE(out.read() == std::vector<int>(256, 15));
}

TEST_CASE("a user object lives as long as a graph that holds it") {
  static std::atomic<int> destroyed = 0;
  hipGraph_t graph = new_graph();
  hipUserObject_t object;
  HIP_OK(
      hipUserObjectCreate(&object, &destroyed, [](void*) { destroyed++; }, 1, hipUserObjectNoDestructorSync));
  HIP_OK(hipGraphRetainUserObject(graph, object, 1, 0));
  HIP_OK(hipUserObjectRelease(object, 1));
  sleep_ms(20);
  REQUIRE(destroyed == 0);
  HIP_OK(hipGraphDestroy(graph));
  wait_until([] { return destroyed == 1; });
}

TEST_CASE("a graph prints as dot") {
  hipGraph_t graph = new_graph();
  add_append(graph, {add_append(graph, {}, nullptr, 1)}, nullptr, 2);
  HIP_OK(hipGraphDebugDotPrint(graph, "graph.dot", 0));
  std::ifstream file("graph.dot");
  REQUIRE_THAT(std::string(std::istreambuf_iterator<char>(file), {}),
               Mentions("digraph") && Mentions("append_digit") && Mentions("->"));
}
#endif
