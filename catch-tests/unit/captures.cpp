// Graphs that are captured from streams.
#include <thread>

#include "graphs.h"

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

#if HIP_VERSION_MAJOR >= 6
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
#endif
