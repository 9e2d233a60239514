// What the cases for built and for captured graphs share.
#pragma once

#include <functional>

#include "support/gpu.h"

// AMD's 5.2.3 has only the beginnings of graphs.
#define GRAPHS "[not-amd-5]"

inline hipGraph_t new_graph() {
  hipGraph_t graph;
  HIP_OK(hipGraphCreate(&graph, 0));
  return graph;
}

inline hipGraph_t capture(hipStream_t stream, const std::function<void()>& work) {
  hipGraph_t graph;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  work();
  HIP_OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

inline hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t exec;
  HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  return exec;
}

inline void run(hipGraphExec_t exec) {
  Stream stream;
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipStreamSynchronize(stream));
}

inline size_t node_count(hipGraph_t graph) {
  size_t count;
  HIP_OK(hipGraphGetNodes(graph, nullptr, &count));
  return count;
}
