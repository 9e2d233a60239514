// What the cases for built and for captured graphs share.
#pragma once

#include "support/gpu.h"

// AMD's 5.2.3 has only the beginnings of graphs.
#define GRAPHS "[not-amd-5]"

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
