#include "support/sharing.h"

void require_sharing_works(const std::function<void()>& prepare_exporter,
                           const std::function<void()>& prepare_importer) {
  Steps& steps = new_shared<Steps>();
  in_two_children(
      [&] {
        prepare_exporter();
        int* values = mailbox.export_counting(0, 1000);
        hipEvent_t event = mailbox.export_event(0);
        HIP_OK(launch(add, threads(1000), values, 1000, 10));
        HIP_OK(hipEventRecord(event, nullptr));
        steps.reach(1);
        steps.await(2);
        HIP_OK(hipEventSynchronize(event));
        REQUIRE_SAME(read_ints(values, 1000), counting(1000, 15));
        steps.reach(3);
      },
      [&] {
        prepare_importer();
        steps.await(1);
        int* values = mailbox.open(0);
        hipEvent_t event = mailbox.open_event(0);
        HIP_OK(hipStreamWaitEvent(nullptr, event, 0));
        HIP_OK(launch(add, threads(1000), values, 1000, 5));
        HIP_OK(hipEventRecord(event, nullptr));
        steps.reach(2);
        steps.await(3);
        HIP_OK(hipIpcCloseMemHandle(values));
        HIP_OK(hipEventDestroy(event));
      });
}
