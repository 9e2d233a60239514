// Graphs so large that a call whose cost grew with them would not finish within the suite's timeout.
#include <deque>
#include <thread>

#include "graphs.h"
#include "support/process.h"

#define ONCE "[coxa][gfx908][linux 6.12]"

namespace {

using Nodes = std::vector<hipGraphNode_t>;

constexpr size_t kMany = 100000;

Nodes add_empty_nodes(hipGraph_t graph, size_t count) {
  Nodes nodes(count);
  for (auto& node : nodes) HIP_OK(hipGraphAddEmptyNode(&node, graph, nullptr, 0));
  return nodes;
}

template <typename Subject>
Nodes listed(hipError_t (*list)(Subject, hipGraphNode_t*, size_t*), Subject subject) {
  size_t count;
  HIP_OK(list(subject, nullptr, &count));
  Nodes nodes(count);
  HIP_OK(list(subject, nodes.data(), &count));
  return nodes;
}

}  // namespace

TEST_CASE("nodes and edges keep their order as others are removed from a large graph", ONCE) {
  hipGraph_t graph = new_graph();
  Nodes ends = add_empty_nodes(graph, 2);
  Nodes middle = add_empty_nodes(graph, kMany);
  for (auto node = middle.rbegin(); node != middle.rend(); node++) {
    HIP_OK(hipGraphAddDependencies(graph, &ends[0], &*node, 1));
    HIP_OK(hipGraphAddDependencies(graph, &*node, &ends[1], 1));
  }
  Nodes kept = ends, linked;
  for (size_t index = 0; index < kMany; index++) {
    if (index % 3 == 0) {
      HIP_OK(hipGraphDestroyNode(middle[index]));
      REQUIRE(node_count(graph) == 2 + kMany - index / 3 - 1);
      continue;
    }
    kept.push_back(middle[index]);
    if (index % 3 == 1)
      HIP_OK(hipGraphRemoveDependencies(graph, &middle[index], &ends[1], 1));
    else
      linked.push_back(middle[index]);
  }
  REQUIRE_SAME(listed(hipGraphGetNodes, graph), kept);
  REQUIRE_SAME(listed(hipGraphGetRootNodes, graph), Nodes{ends[0]});
  REQUIRE_SAME(listed(hipGraphNodeGetDependencies, ends[1]), Nodes(linked.rbegin(), linked.rend()));
  REQUIRE_SAME(listed(hipGraphNodeGetDependentNodes, ends[0]), Nodes(kept.rbegin(), kept.rend() - 2));
  size_t edges;
  HIP_OK(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
  REQUIRE(edges == kept.size() - 2 + linked.size());
}

TEST_CASE("a capture joins many streams, in the order of its waits", ONCE) {
  Stream main;
  Event forked;
  std::deque<Stream> sides(kMany / 5);
  std::deque<Event> ends(sides.size());
  hipGraph_t graph = capture(main, [&] {
    HIP_OK(hipEventRecord(forked, main));
    for (size_t index = 0; index < sides.size(); index++) {
      HIP_OK(hipStreamWaitEvent(sides[index], forked, 0));
      HIP_OK(launch(nothing, one_thread(sides[index])));
      HIP_OK(hipEventRecord(ends[index], sides[index]));
    }
    for (int round = 0; round < 2; round++)
      for (hipEvent_t end : ends) HIP_OK(hipStreamWaitEvent(main, end, 0));
    HIP_OK(launch(nothing, one_thread(main)));
  });
  Nodes nodes = listed(hipGraphGetNodes, graph);
  REQUIRE_SAME(listed(hipGraphNodeGetDependencies, nodes.back()), Nodes(nodes.begin(), nodes.end() - 1));
}

TEST_CASE("an exec can be changed and destroyed while its launch waits for room", ONCE) {
  Stream stream;
  Pinned number(1);
  hipGraph_t graph = capture(stream, [&] {
    for (int count = 0; count < 6000; count++) HIP_OK(launch(add, one_thread(stream), number.get(), 1, 1));
  });
  Stream other;
  KernelGate gate(other);
  Event behind_gate;
  HIP_OK(hipEventRecord(behind_gate, other));
  // The first node runs at once, which shows that the launch has begun. The rest wait for the gate.
  Nodes nodes = listed(hipGraphGetNodes, graph);
  hipGraphNode_t wait;
  HIP_OK(hipGraphAddEventWaitNode(&wait, graph, &nodes[0], 1, behind_gate));
  HIP_OK(hipGraphAddDependencies(graph, &wait, &nodes[1], 1));
  hipGraphExec_t exec = instantiate(graph);

  hipError_t launched;
  std::thread launcher([&] { launched = hipGraphLaunch(exec, stream); });
  while (number[0] == 0) sleep_ms(1);
  hipError_t changed = hipGraphNodeSetEnabled(exec, nodes.back(), 0);
  hipError_t destroyed = hipGraphExecDestroy(exec);
  gate.open();
  launcher.join();
  for (hipError_t status : {launched, changed, destroyed}) HIP_OK(status);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 6000);
}
