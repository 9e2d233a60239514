// Two ranks send each other device memory through MPI, and check every word.
//
// gpu_aware_mpi ORDER PART...: ORDER is hip-first or mpi-first, and the parts are named in `main`.
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      printf("FAILED on rank %d, line %d: %s\n", rank, __LINE__, #condition); \
      exit(1);                                                                \
    }                                                                         \
  } while (0)

enum { LARGE = 1 << 20, MEDIUM = 1 << 16, REUSE_ROUNDS = 12, CHURN_ROUNDS = 400 };

static int rank, round_number;

static int* allocate(int words) {
  int* device;
  CHECK(hipMalloc((void**)&device, words * sizeof(int)) == hipSuccess);
  return device;
}

// Rank 0 sends words that no other round has, and `to` receives them. Either end may be on the host.
static void send_to(int to, int* buffer, int words) {
  int* host = malloc(words * sizeof(int));
  int base = ++round_number * 7;
  for (int at = 0; at < words; at++) host[at] = rank == 0 ? base + at : -1;
  CHECK(hipMemcpy(buffer, host, words * sizeof(int), hipMemcpyDefault) == hipSuccess);
  CHECK(hipDeviceSynchronize() == hipSuccess);
  if (rank == 0) CHECK(MPI_Send(buffer, words, MPI_INT, to, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
  if (rank == to)
    CHECK(MPI_Recv(buffer, words, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  CHECK(hipMemcpy(host, buffer, words * sizeof(int), hipMemcpyDefault) == hipSuccess);
  for (int at = 0; at < words; at++) CHECK(host[at] == base + at);
  free(host);
}

static void sizes(void) {
  for (int words = 1; words <= LARGE; words *= 32) {
    int* device = allocate(words + 3);
    send_to(1, device + 3, words);
    CHECK(hipFree(device) == hipSuccess);
  }
}

// Each round's buffers are freed, and a later round's get their addresses.
static void reuse(void) {
  int* addresses[REUSE_ROUNDS];
  int reused = 0;
  for (int round = 0; round < REUSE_ROUNDS; round++) {
    addresses[round] = allocate(LARGE);
    int is_reused = 0;
    for (int earlier = 0; earlier < round; earlier++) is_reused |= addresses[earlier] == addresses[round];
    reused += is_reused;
    send_to(1, addresses[round], LARGE);
    CHECK(hipFree(addresses[round]) == hipSuccess);
  }
  CHECK(reused > 0);
  if (rank == 0)
    printf("%d large messages, %d from an address that was freed before\n", REUSE_ROUNDS, reused);
}

// The receiver keeps what it has attached to. That must not add up on the sender's GPU.
static void churn(void) {
  size_t before, after, total;
  CHECK(hipMemGetInfo(&before, &total) == hipSuccess);
  for (int round = 0; round < CHURN_ROUNDS; round++) {
    int* device = allocate(MEDIUM);
    send_to(1, device, MEDIUM);
    CHECK(hipFree(device) == hipSuccess);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(hipMemGetInfo(&after, &total) == hipSuccess);
  long long held = (long long)before - (long long)after,
            sent = (long long)CHURN_ROUNDS * MEDIUM * sizeof(int);
  if (rank == 0) printf("%lld MiB stay in use after buffers of %lld MiB in all\n", held >> 20, sent >> 20);
  CHECK(held < sent / 2);
}

static void mixed(void) {
  for (int on_host = 0; on_host < 2; on_host++) {
    for (int words = 64; words <= LARGE; words *= 128) {
      int* buffer = rank == on_host ? malloc(words * sizeof(int)) : allocate(words);
      send_to(1, buffer, words);
      if (rank == on_host) free(buffer);
      if (rank != on_host) CHECK(hipFree(buffer) == hipSuccess);
    }
  }
}

static void pooled(void) {
  int* buffer;
  CHECK(hipMallocAsync((void**)&buffer, LARGE * sizeof(int), NULL) == hipSuccess);
  send_to(1, buffer, LARGE);
  CHECK(hipFreeAsync(buffer, NULL) == hipSuccess);
}

static void kinds(void) {
  int* buffer;
  CHECK(hipHostMalloc((void**)&buffer, LARGE * sizeof(int), 0) == hipSuccess);
  send_to(1, buffer, LARGE);
  CHECK(hipHostFree(buffer) == hipSuccess);
  CHECK(hipMallocManaged((void**)&buffer, LARGE * sizeof(int), hipMemAttachGlobal) == hipSuccess);
  send_to(1, buffer, LARGE);
  CHECK(hipFree(buffer) == hipSuccess);
}

static void to_self(void) {
  int *from = allocate(LARGE), *to = allocate(LARGE), last;
  CHECK(hipMemsetD32((hipDeviceptr_t)from, 5 + rank, LARGE) == hipSuccess &&
        hipDeviceSynchronize() == hipSuccess);
  CHECK(MPI_Sendrecv(from, LARGE, MPI_INT, rank, 0, to, LARGE, MPI_INT, rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE) == MPI_SUCCESS);
  CHECK(hipMemcpy(&last, to + LARGE - 1, sizeof last, hipMemcpyDeviceToHost) == hipSuccess &&
        last == 5 + rank);
}

static void choose_gpu(void) {
  int gpus;
  rank = atoi(getenv("OMPI_COMM_WORLD_RANK"));
  CHECK(hipGetDeviceCount(&gpus) == hipSuccess && hipSetDevice(rank % gpus) == hipSuccess);
}

int main(int argc, char** argv) {
  int* early = NULL;
  if (!strcmp(argv[1], "hip-first")) {
    choose_gpu();
    early = allocate(LARGE);
  }
  MPI_Init(&argc, &argv);
  choose_gpu();
  if (early) send_to(1, early, LARGE);

  const struct {
    const char* name;
    void (*run)(void);
  } parts[] = {{"sizes", sizes}, {"reuse", reuse},   {"churn", churn}, {"mixed", mixed},
               {"kinds", kinds}, {"pooled", pooled}, {"self", to_self}};
  for (int argument = 2; argument < argc; argument++) {
    size_t part = 0;
    while (strcmp(parts[part].name, argv[argument])) CHECK(++part < sizeof parts / sizeof *parts);
    parts[part].run();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%d messages are right\n", round_number);
  MPI_Finalize();
  return 0;
}
