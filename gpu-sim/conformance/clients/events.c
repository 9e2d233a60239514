// Events and syncobjs.
#include "client.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/time.h>

static void set_event(uint32_t event) {
  CHECK_EQ(KFD(SET_EVENT, &(struct kfd_ioctl_set_event_args){.event_id = event}), 0);
}

SCENARIO(mailbox) {
  start();
  struct queue queue = aql_queue(gpus);
  uint32_t event = create_event(KFD_IOC_EVENT_SIGNAL, true);
  uint64_t* slot = (uint64_t*)event_page.at + event;
  void* mailboxes[] = {NULL, new_words(gpus, HOST), slot};
  for (int i = 0; i < 3; i++) {
    amd_signal_t* signal = new_signal(gpus, HOST);
    signal->event_id = event;
    signal->event_mailbox_ptr = ADDRESS(mailboxes[i]);
    hsa_barrier_and_packet_t packet = barrier(NULL, FULL_FENCES);
    packet.completion_signal.handle = ADDRESS(signal);
    submit(&queue, &packet);
    CHECK(becomes(&signal->value, 0));
    CHECK_EQ(event_is_set(event, i == 2 ? 20000 : 30), i == 2);
  }
  CHECK_EQ(*slot, ~0ull);
}

static void* wait_for(void* event) { return (void*)event_is_set(*(uint32_t*)event, 20000); }

SCENARIO(lost_wake_up) {
  start();
  uint32_t event = create_event(KFD_IOC_EVENT_SIGNAL, true);
  set_event(event);
  CHECK(event_is_set(event, 0) && !event_is_set(event, 0));
  // The event latches if the other thread is late, and that thread then takes it.
  pthread_t sleeper;
  void* woke;
  pthread_create(&sleeper, NULL, wait_for, &event);
  usleep(50000);
  set_event(event);
  pthread_join(sleeper, &woke);
  CHECK(woke && !event_is_set(event, 10));

  struct kfd_event_data aged = {.event_id = event};
  uint64_t age = 2;
  memcpy(&aged, &age, sizeof age);
  CHECK_EQ(wait_event(&aged, 0), linux_6_12 ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT);
  memcpy(&age, &aged, sizeof age);
  CHECK_EQ(age, linux_6_12 ? 3 : 2);
}

static void do_nothing(int number) { (void)number; }

SCENARIO(event_limits) {
  start();
  for (uint32_t id = 1; id < 4096; id++) CHECK_EQ(create_event(KFD_IOC_EVENT_SIGNAL, true), id);
  CHECK_EQ(KFD(CREATE_EVENT, &(struct kfd_ioctl_create_event_args){0}), ENOSPC);
  CHECK_EQ(KFD(DESTROY_EVENT, &(struct kfd_ioctl_destroy_event_args){.event_id = 77}), 0);
  CHECK_EQ(create_event(KFD_IOC_EVENT_SIGNAL, true), 77);
  struct kfd_event_data data = {.event_id = 1};
  CHECK_EQ(wait_event(&data, 5), KFD_IOC_WAIT_RESULT_TIMEOUT);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
  CHECK_EQ(KFD(WAIT_EVENTS, &(struct kfd_ioctl_wait_events_args){ADDRESS(&data), 1, .timeout = ~0u}), EINTR);
}

static int wait_syncobj(uint32_t handle, uint32_t flags, int64_t deadline_ms) {
  struct drm_syncobj_wait args = {ADDRESS(&handle), deadline_ms * 1000000, 1, .flags = flags};
  return DRM(gpus->render, SYNCOBJ_WAIT, &args);
}

SCENARIO(syncobjs) {
  const uint32_t for_submit = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT;
  open_kfd();
  struct drm_syncobj_create create = {0};
  CHECK_EQ(DRM(gpus->render, SYNCOBJ_CREATE, &create), 0);
  uint32_t handle = create.handle;
  CHECK_EQ(wait_syncobj(handle, 0, now_ms() + 1000), EINVAL);
  // Taken as a duration, this would outlast the test.
  CHECK_EQ(wait_syncobj(handle, for_submit, now_ms() - 1), ETIME);
  int64_t deadline = now_ms() + 30;
  CHECK(wait_syncobj(handle, for_submit, deadline) == ETIME && now_ms() >= deadline);

  struct drm_syncobj_handle shared = {.handle = handle};
  CHECK_EQ(DRM(gpus->render, SYNCOBJ_HANDLE_TO_FD, &shared), 0);
  if (!fork()) {
    int render = open_render(gpus);
    CHECK_EQ(DRM(render, SYNCOBJ_FD_TO_HANDLE, &shared), 0);
    usleep(20000);
    exit(DRM(render, SYNCOBJ_SIGNAL,
             &(struct drm_syncobj_array){ADDRESS(&shared.handle), .count_handles = 1}));
  }
  CHECK_EQ(wait_syncobj(handle, for_submit, now_ms() + 20000), 0);
  CHECK_EQ(wait_syncobj(handle, 0, 0), 0);

  int counter_fd = eventfd(0, EFD_NONBLOCK);
  uint64_t notify[] = {handle, 0, counter_fd}, count;
  CHECK_EQ(call(gpus->render, DRM_IOWR(0xcf, notify), notify), linux_6_12 ? 0 : EINVAL);
  CHECK_EQ(read(counter_fd, &count, 8), linux_6_12 ? 8 : -1);
}
