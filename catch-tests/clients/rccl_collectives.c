// RCCL's all-reduce, broadcast and send/receive between two GPUs, with every word checked.
//
// rccl_collectives PROCESSES: one process drives both GPUs, or two drive one each.
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                       \
  do {                                                         \
    if (!(condition)) {                                        \
      printf("FAILED on line %d: %s\n", __LINE__, #condition); \
      exit(1);                                                 \
    }                                                          \
  } while (0)

enum { RANKS = 2, MOST_WORDS = 1 << 16 };
enum Operation { ALL_REDUCE, BROADCAST, EXCHANGE, OPERATIONS };

// This process has the ranks from `first_rank` to before `end_rank`. Each is on the GPU of that number.
static int first_rank = 0, end_rank = RANKS;
static ncclComm_t communicators[RANKS];
static hipStream_t streams[RANKS];
static int *inputs[RANKS], *outputs[RANKS], host[MOST_WORDS];

static int input(enum Operation operation, int rank, int at) { return (rank + 2) * at + operation; }

static int expected(enum Operation operation, int rank, int at) {
  if (operation == ALL_REDUCE) return input(operation, 0, at) + input(operation, 1, at);
  return input(operation, operation == BROADCAST ? 1 : 1 - rank, at);
}

static void enqueue(enum Operation operation, int rank, int words) {
  int *from = inputs[rank], *to = outputs[rank];
  ncclComm_t communicator = communicators[rank];
  if (operation == ALL_REDUCE) {
    CHECK(ncclAllReduce(from, to, words, ncclInt, ncclSum, communicator, streams[rank]) == ncclSuccess);
  } else if (operation == BROADCAST) {
    CHECK(ncclBroadcast(from, to, words, ncclInt, 1, communicator, streams[rank]) == ncclSuccess);
  } else {
    CHECK(ncclSend(from, words, ncclInt, 1 - rank, communicator, streams[rank]) == ncclSuccess);
    CHECK(ncclRecv(to, words, ncclInt, 1 - rank, communicator, streams[rank]) == ncclSuccess);
  }
}

static void run(enum Operation operation, int words) {
  for (int rank = first_rank; rank < end_rank; rank++) {
    for (int at = 0; at < words; at++) host[at] = input(operation, rank, at);
    CHECK(hipMemcpy(inputs[rank], host, words * sizeof(int), hipMemcpyHostToDevice) == hipSuccess);
  }
  CHECK(ncclGroupStart() == ncclSuccess);
  for (int rank = first_rank; rank < end_rank; rank++) enqueue(operation, rank, words);
  CHECK(ncclGroupEnd() == ncclSuccess);
  for (int rank = first_rank; rank < end_rank; rank++) {
    CHECK(hipStreamSynchronize(streams[rank]) == hipSuccess);
    CHECK(hipMemcpy(host, outputs[rank], words * sizeof(int), hipMemcpyDeviceToHost) == hipSuccess);
    for (int at = 0; at < words; at++) CHECK(host[at] == expected(operation, rank, at));
  }
}

// Forks before HIP is used, and returns the child's pid or 0.
static pid_t join_as_two_processes(void) {
  int ends[2];
  ncclUniqueId id;
  CHECK(pipe(ends) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  first_rank = child == 0;
  end_rank = first_rank + 1;
  if (child) CHECK(ncclGetUniqueId(&id) == ncclSuccess && write(ends[1], &id, sizeof id) == sizeof id);
  if (!child) CHECK(read(ends[0], &id, sizeof id) == sizeof id);
  CHECK(hipSetDevice(first_rank) == hipSuccess);
  CHECK(ncclCommInitRank(&communicators[first_rank], RANKS, id, first_rank) == ncclSuccess);
  return child;
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  pid_t child = 0;
  if (atoi(argv[1]) == 2) {
    child = join_as_two_processes();
  } else {
    CHECK(ncclCommInitAll(communicators, RANKS, NULL) == ncclSuccess);
  }
  for (int rank = first_rank; rank < end_rank; rank++) {
    CHECK(hipSetDevice(rank) == hipSuccess && hipStreamCreate(&streams[rank]) == hipSuccess);
    CHECK(hipMalloc((void**)&inputs[rank], sizeof host) == hipSuccess);
    CHECK(hipMalloc((void**)&outputs[rank], sizeof host) == hipSuccess);
  }
  int runs = 0;
  for (int words = 256; words <= MOST_WORDS; words *= 256) {
    for (enum Operation operation = 0; operation < OPERATIONS; operation++, runs++) run(operation, words);
  }
  for (int rank = first_rank; rank < end_rank; rank++)
    CHECK(ncclCommDestroy(communicators[rank]) == ncclSuccess);
  int status = 0;
  if (child) CHECK(waitpid(child, &status, 0) == child && status == 0);
  if (first_rank == 0) printf("%d collectives are right\n", runs);
  return 0;
}
