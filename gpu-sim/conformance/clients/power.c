// GPUs that runtime power management may have suspended.
#include "client.h"

SCENARIO(runtime_enable_reaches_every_gpu) {
  open_kfd();
  for (int i = 0; i < (wrong ? 1 : gpu_count); i++) {
    CHECK_EQ(acquire_vm(&gpus[i], gpus[i].render), 0);
    CHECK_EQ(set_memory_policy(&gpus[i]), 0);
  }
  if (linux_6_12) CHECK_EQ(KFD(RUNTIME_ENABLE, (uint64_t[]){0, 1}), 0);
}
