// Kernels with bugs, for `coxa run --check`. `bugs NAME 1` makes the mistake of that name, and `bugs NAME 0`
// runs its mended twin. A comment such as `@fill` marks a line that a report must name.

#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define OK(call) \
  if ((call) != hipSuccess) fprintf(stderr, "%s failed\n", #call), exit(1)

constexpr int N = 256;

struct Padded {
  char tag;
  double value;
};

struct alignas(32) Triple {
  int x, y, z;
};

__global__ void fill(int* data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] = i;  // @fill
}

__global__ void peek(const char* bytes, long offset, int* out) {
  out[threadIdx.x] = bytes[offset + threadIdx.x];  // @peek
}

__global__ void add_up(const int* data, int count, int* out) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    int value = data[i];    // @add-up
    atomicAdd(out, value);  // @accumulate
  }
}

// With -O2 these are scalar loads, of four words and of two.
__global__ void add_four(const int* __restrict__ data, int* __restrict__ out) {
  *out = data[0] + data[1] + data[2] + data[3];  // @add-four
}

__global__ void add_pairs(const int* data, int* out) {
  out[threadIdx.x] = data[2 * threadIdx.x] * data[2 * threadIdx.x + 1];  // @add-pairs
}

__global__ void set_fields(Padded* padded, Triple* triple) {
  padded[threadIdx.x].tag = 1;
  padded[threadIdx.x].value = 2;
  triple[threadIdx.x].x = triple[threadIdx.x].y = triple[threadIdx.x].z = 3;
}

__global__ void copy_whole(Padded* padded, Triple* triple, int* out) {
  Padded first = padded[N + threadIdx.x] = padded[threadIdx.x];
  Triple second = triple[N + threadIdx.x] = triple[threadIdx.x];
  for (int i = 0; i < sizeof first; i++)
    ((volatile char*)&padded[N + threadIdx.x])[i] = ((char*)&padded[threadIdx.x])[i];
  out[threadIdx.x] = first.tag + first.value + second.z + triple->x + triple->y + triple->z;
}

__global__ void shift_static(int* out, int shift) {
  __shared__ int tile[N];
  tile[threadIdx.x + shift] = 1;  // @static
  __syncthreads();
  out[threadIdx.x] = tile[N - 1 - threadIdx.x];
}

__global__ void use_dynamic(int* out) {
  extern __shared__ int words[];
  words[threadIdx.x] = 1;  // @dynamic
  __syncthreads();
  out[threadIdx.x] = words[0];
}

__global__ void reverse(int* out, bool skip_first, bool skip_second) {
  __shared__ int tile[N];
  tile[threadIdx.x] = threadIdx.x;  // @reverse-write
  if (!skip_first) __syncthreads();
  out[threadIdx.x] = tile[N - 1 - threadIdx.x];  // @reverse-read
  if (!skip_second) __syncthreads();
  tile[threadIdx.x] = -1;  // @reverse-again
  __syncthreads();
  out[threadIdx.x] += tile[0];
}

__global__ void elect(int* out, int step) {
  __shared__ int winner;
  winner = 7 + step * threadIdx.x;  // @elect
  __syncthreads();
  out[threadIdx.x] = winner;
}

__global__ void histogram(int* out, bool skip) {
  __shared__ int bins[4];
  __shared__ double total;
  __shared__ char flags[N];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  if (threadIdx.x == 0) total = 0;
  // Neighbouring bytes of one word belong to different waves.
  flags[threadIdx.x % 64 * 4 + threadIdx.x / 64] = threadIdx.x;
  __syncthreads();
  atomicAdd(&total, 1.0);
  atomicAdd(&bins[threadIdx.x % 4], 1);  // @count
  if (!skip) __syncthreads();
  if (threadIdx.x < 4) out[threadIdx.x] = bins[threadIdx.x];  // @publish
  __syncthreads();
  out[threadIdx.x] += total + flags[threadIdx.x];
}

// More loads come between the two accesses than the checker's log keeps.
__global__ void reread(int* out, bool skip) {
  __shared__ volatile int tile[N];
  tile[threadIdx.x] = 1;
  __syncthreads();
  int sum = 0;
  if (threadIdx.x == 0) sum = tile[N - 1];  // @early-read
  for (int i = 0; i < 1500; i++) sum += tile[0];
  if (!skip) __syncthreads();
  if (threadIdx.x == N - 1) tile[N - 1] = 2;  // @late-write
  out[threadIdx.x] = sum;
}

__global__ void insist(int limit) {
  assert(threadIdx.x < limit);  // @assert
}

int* allocate(size_t count) {
  int* data;
  OK(hipMalloc(&data, count * sizeof *data));  // @allocate
  return data;
}

void share_with_child(int wrong) {
  int channel[2];
  hipIpcMemHandle_t handle;
  if (pipe(channel) != 0) exit(1);
  int* data;
  if (fork() == 0) {
    if (read(channel[0], &handle, sizeof handle) != sizeof handle) exit(1);
    OK(hipIpcOpenMemHandle((void**)&data, handle, hipIpcMemLazyEnablePeerAccess));  // @open
    fill<<<2, N>>>(data, N + wrong);
    OK(hipIpcCloseMemHandle(data));
    OK(hipDeviceSynchronize());
    exit(0);
  }
  data = allocate(N);
  int* out = allocate(N);
  OK(hipIpcGetMemHandle(&handle, data));
  if (write(channel[1], &handle, sizeof handle) != sizeof handle) exit(1);
  wait(nullptr);
  add_pairs<<<1, N / 2>>>(data, out);
  OK(hipFree(data));
  OK(hipFree(out));
}

// Both allocations have the same address, and the host has freed them before the first kernel runs.
void reuse_in_stream(hipStream_t stream, int excess, bool use_late) {
  int* data;
  for (int count : {2 * N, N}) {
    OK(hipMallocAsync((void**)&data, count * sizeof *data, stream));  // @pool-allocate
    fill<<<4, N, 0, stream>>>(data, count + (count == N ? excess : 0));
    OK(hipFreeAsync(data, stream));  // @pool-free
  }
  if (use_late) fill<<<1, N, 0, stream>>>(data, N);
}

int main(int, char** words) {
  auto is = [&](const char* name) { return strcmp(words[1], name) == 0; };
  int wrong = atoi(words[2]);
  if (is("imported")) return share_with_child(wrong), 0;

  static int host[N];
  int *data = allocate(N), *out = allocate(N), *other = nullptr;
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  if (size_t(data) % 256 != 0 || size_t(out) % 256 != 0) return 1;
  OK(hipMemset(out, 0, sizeof host));

  if (is("past-end")) {
    fill<<<2, N>>>(data, N + wrong);
  } else if (is("before-start")) {
    peek<<<1, 4>>>((char*)out, -wrong, data);
  } else if (is("odd-size")) {
    OK(hipMalloc(&other, 1001));  // @odd-size
    OK(hipMemset(other, 0, 1001));
    peek<<<1, 2>>>((char*)other, 999 + wrong, out);
  } else if (is("scalar")) {
    fill<<<1, N>>>(data, N);
    add_four<<<1, 1>>>(data + N - 4 + wrong, out);
  } else if (is("freed")) {
    int* first = allocate(N);
    OK(hipFree(first));  // @free
    other = allocate(N);
    fill<<<1, N>>>(wrong ? first : other, N);
  } else if (is("pinned")) {
    OK(hipHostMalloc(&other, sizeof host));  // @pinned
    add_up<<<1, N>>>(other, N + wrong, out);
  } else if (is("managed")) {
    OK(hipMallocManaged(&other, sizeof host));  // @managed
    add_up<<<1, N>>>(other, N + wrong, out);
  } else if (is("registered")) {
    OK(hipHostRegister(host, sizeof host - 8, 0));  // @registered
    fill<<<1, N>>>(host, N - 2 + wrong);
    OK(hipHostUnregister(host));
  } else if (is("looked-up")) {
    void* function;
    OK(hipGetProcAddress("hipMalloc", &function, 600, 0, nullptr));
    OK(((hipError_t(*)(int**, size_t))function)(&other, sizeof host));  // @looked-up
    fill<<<2, N>>>(other, N + wrong);
  } else if (is("pool") || is("pool-freed")) {
    OK(hipLaunchHostFunc(stream, [](void*) { usleep(20000); }, nullptr));
    reuse_in_stream(stream, wrong && is("pool"), wrong && is("pool-freed"));
  } else if (is("graph")) {
    hipGraph_t graph;
    hipGraphExec_t exec;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    reuse_in_stream(stream, wrong, false);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 3; i++) OK(hipGraphLaunch(exec, stream));  // @graph
  } else if (is("null")) {
    fill<<<1, N>>>(wrong ? nullptr : data, N);
  } else if (is("static")) {
    shift_static<<<1, N>>>(out, wrong);
  } else if (is("dynamic")) {
    use_dynamic<<<1, 100, 400 - wrong>>>(out);
  } else if (is("short-copy")) {
    OK(hipMemcpy(data, host, sizeof host - 4 * wrong, hipMemcpyHostToDevice));
    add_up<<<1, N>>>(data, N, out);
  } else if (is("copied-on")) {
    int* large = allocate(N * N);
    other = allocate(N * N);
    fill<<<N, N>>>(large, N * N - wrong);
    OK(hipMemcpy(other, large, N * sizeof host, hipMemcpyDeviceToDevice));
    add_up<<<1, N>>>(other + N * N - N, N, out);
    OK(hipFree(large));
  } else if (is("last-byte")) {
    OK(hipMemset(data, 0, 63 - wrong));
    peek<<<1, 63>>>((char*)data, 0, out);
  } else if (is("accumulator")) {
    if (!wrong) OK(hipMemset(data, 0, 4));
    add_up<<<1, N>>>(out, N, data);
  } else if (is("merged-loads")) {
    fill<<<1, N>>>(data, N - wrong);
    add_pairs<<<1, N / 2>>>(data, out);
  } else if (is("padding")) {
    other = allocate(32 * N);
    set_fields<<<1, N>>>((Padded*)other, (Triple*)other + 2 * N);
    copy_whole<<<1, N>>>((Padded*)other, (Triple*)other + 2 * N, out);
  } else if (is("written-by-cpu")) {
    memset(data, 0, sizeof host);
    add_up<<<1, N>>>(data, N, out);
  } else if (is("read-after-write") || is("write-after-read")) {
    reverse<<<3, N>>>(out, wrong && is("read-after-write"), wrong && is("write-after-read"));
  } else if (is("two-writes")) {
    elect<<<1, N>>>(out, wrong);
  } else if (is("atomics")) {
    histogram<<<1, N>>>(out, wrong);
  } else if (is("long-phase")) {
    reread<<<1, N>>>(out, wrong);
  } else if (is("assert")) {
    insist<<<1, N>>>(N - wrong);
  } else if (is("leak")) {
    fill<<<1, N>>>(data, N);
    for (int i = 0; i < 3; i++) {
      int* temporary;
      OK(hipMalloc(&temporary, 100));  // @leak
      if (!wrong) OK(hipFree(temporary));
    }
  } else {
    return 2;
  }
  OK(hipDeviceSynchronize());
  static int* freed_at_exit = out;
  atexit([] { OK(hipFree(freed_at_exit)); });
  OK(hipFree(data));
  OK(hipFree(other));
}
