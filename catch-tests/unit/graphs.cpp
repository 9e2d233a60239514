// Graphs that are built node by node.
#include <fstream>
#include <iterator>

#include "graphs.h"
#include "support/process.h"

namespace {

using Nodes = std::vector<hipGraphNode_t>;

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

// Runs the graph on a number that starts at 0.
int result_of(hipGraphExec_t exec, const Pinned& number) {
  number[0] = 0;
  run(exec);
  return number[0];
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
  DeviceArray<int> device(1);
  Event event;
  int host;
  hipGraphNode_t node;
  HIP_OK(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, &host, device.get(), 4, hipMemcpyDeviceToHost));
  HIP_OK(hipGraphAddEventWaitNode(&node, graph, nullptr, 0, event));
  HIP_OK(hipGraphDebugDotPrint(graph, "graph.dot", 0));
  std::ifstream file("graph.dot");
  REQUIRE_THAT(std::string(std::istreambuf_iterator<char>(file), {}),
               Mentions("digraph") && Mentions("append_digit") && Mentions("->") && Mentions("DtoH") &&
                   Mentions("EVENT_WAIT"));
}
#endif
