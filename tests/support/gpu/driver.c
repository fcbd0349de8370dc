/* A libcuda for tests, which NVIDIA's own Python bindings load and call.
 *
 * A module is the path of the CUDA source built for the CPU (see threads.h). Warps run one at a
 * time, in a shuffled order. Each lane is a fibre that runs alone from one meeting of its warp to
 * the next, in an order that changes every time, so a missing barrier gives wrong numbers.
 * An allocation starts as garbage and ends at a page that faults.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum {
  SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100,
  INVALID_DEVICE = 101, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500,
  ILLEGAL_ADDRESS = 700, LAUNCH_FAILED = 719
};

/* Tests set and read these. */
long long device_count = 1, driver_version = 13090, capability = 90, memory_size = 1LL << 32;
long long memory_used, peak_memory_used, sticky_error;

static int is_initialised;
static __thread int contexts_pushed;
#define NEEDS_CONTEXT                           \
  if (!contexts_pushed) return INVALID_CONTEXT; \
  if (sticky_error) return (int)sticky_error

int cuInit(unsigned flags) {
  is_initialised = device_count > 0;
  return flags ? INVALID_VALUE : is_initialised ? SUCCESS : NO_DEVICE;
}
int cuDriverGetVersion(int *version) { return *version = (int)driver_version, SUCCESS; }
int cuDeviceGetCount(int *count) {
  return *count = (int)device_count, is_initialised ? SUCCESS : NOT_INITIALIZED;
}
int cuDeviceGet(int *device, int number) {
  return *device = number, number < device_count ? SUCCESS : INVALID_DEVICE;
}
int cuDeviceGetName(char *name, int size, int device) {
  return snprintf(name, size, "Emulated GPU"), SUCCESS;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, L2_SIZE = 38, MAJOR = 75, MINOR = 76 };
  *value = attribute == MULTIPROCESSORS ? 2
           : attribute == L2_SIZE       ? 50 << 20
           : attribute == MAJOR         ? (int)capability / 10
           : attribute == MINOR         ? (int)capability % 10
                                        : -1;
  return *value < 0 ? INVALID_VALUE : SUCCESS;
}
int cuDevicePrimaryCtxRetain(void **context, int device) {
  return *context = &is_initialised, SUCCESS;
}
int cuCtxPushCurrent(void *context) {
  return context == &is_initialised ? contexts_pushed++, SUCCESS : INVALID_CONTEXT;
}
int cuCtxPopCurrent(void **context) {
  return contexts_pushed ? contexts_pushed--, SUCCESS : INVALID_CONTEXT;
}
int cuCtxSynchronize(void) {
  NEEDS_CONTEXT;
  return SUCCESS;
}

/* Memory. */

enum { MOST_ALLOCATIONS = 1 << 16 };
static struct { char *start, *mapping; size_t size, mapped; } allocations[MOST_ALLOCATIONS];
static int allocation_count;

static int is_on_device(const char *start, size_t size) {
  for (int i = allocation_count; i--;)
    if (start >= allocations[i].start && start + size <= allocations[i].start + allocations[i].size)
      return 1;
  return 0;
}

/* On the CPU, a kernel could follow a pointer to host memory and nobody would know. */
static int holds_host_pointer(const char *bytes, size_t size) {
  for (size_t at = 0; at + 8 <= size; at += 8) {
    uintptr_t word, page = getpagesize();
    unsigned char resident;
    memcpy(&word, bytes + at, 8);
    if (word >> 32 && !(word >> 48) && !is_on_device((char *)word, 0) &&
        !mincore((void *)(word / page * page), 1, &resident))
      return 1;
  }
  return 0;
}

int cuMemGetInfo(size_t *free, size_t *total) {
  NEEDS_CONTEXT;
  return *free = memory_size - memory_used, *total = memory_size, SUCCESS;
}

int cuMemAlloc(char **pointer, size_t size) {
  NEEDS_CONTEXT;
  if (!size) return INVALID_VALUE;
  if (memory_used + (long long)size > memory_size || allocation_count == MOST_ALLOCATIONS)
    return OUT_OF_MEMORY;
  size_t page = getpagesize(), room = (size + page - 1) / page * page, mapped = room + 2 * page;
  char *mapping = mmap(0, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
  mprotect(mapping + page, room, PROT_READ | PROT_WRITE);
  memset(mapping + page, 0xff, room);
  *pointer = mapping + page + (room - size) / 16 * 16;
  allocations[allocation_count++] = (typeof(*allocations)){*pointer, mapping, size, mapped};
  if ((memory_used += size) > peak_memory_used) peak_memory_used = memory_used;
  return SUCCESS;
}

int cuMemFree(char *pointer) {
  NEEDS_CONTEXT;
  for (int i = allocation_count; i--;)
    if (allocations[i].start == pointer) {
      memory_used -= allocations[i].size;
      munmap(allocations[i].mapping, allocations[i].mapped);
      allocations[i] = allocations[--allocation_count];
      return SUCCESS;
    }
  return INVALID_VALUE;
}

int cuMemsetD8(char *to, unsigned char value, size_t size) {
  NEEDS_CONTEXT;
  return is_on_device(to, size) ? memset(to, value, size), SUCCESS : INVALID_VALUE;
}

int cuMemcpyHtoD(char *to, const char *from, size_t size) {
  NEEDS_CONTEXT;
  if (!is_on_device(to, size) || is_on_device(from, 1) || holds_host_pointer(from, size))
    return INVALID_VALUE;
  return memcpy(to, from, size), SUCCESS;
}

int cuMemcpyDtoH(char *to, const char *from, size_t size) {
  NEEDS_CONTEXT;
  if (!is_on_device(from, size) || is_on_device(to, 1)) return INVALID_VALUE;
  return memcpy(to, from, size), SUCCESS;
}

typedef struct { size_t x, y; int type; char *host, *device, *array; size_t pitch; } side;
typedef struct { side from, to; size_t width, height; } rectangle;

int cuMemcpy2DUnaligned(const rectangle *copy) {
  enum { HOST = 1, DEVICE = 2 };
  const side *from = &copy->from, *to = &copy->to;
  int status = from->x || from->y || to->x || to->y || from->type + to->type != HOST + DEVICE ||
               copy->width > from->pitch || copy->width > to->pitch;
  for (size_t row = 0; !status && row < copy->height; row++)
    status = from->type == HOST ? cuMemcpyHtoD(to->device + row * to->pitch,
                                               from->host + row * from->pitch, copy->width)
                                : cuMemcpyDtoH(to->host + row * to->pitch,
                                               from->device + row * from->pitch, copy->width);
  return status;
}

/* Threads. */

enum { LANES = 32, STACK_SIZE = 1 << 19, RETURNED = -1, MOST_THREADS = 128 };
typedef struct { unsigned x, y, z; } dim3;
typedef struct {
  void (*kernel)(void *, long long);
  unsigned blocks, threads;
  void *address;
  long long number;
} launch;

dim3 threadIdx, blockIdx, blockDim, gridDim;
static const launch *running;
static void *fibres[LANES][5], *scheduler[5];
static unsigned long long met[2][LANES], meetings, random_state = 1;
static int lane, arrived, stride, kind_met, first_thread;
static sigjmp_buf on_fault;

static unsigned next_random(void) {
  return (random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL) >> 33;
}

/* swapcontext would make two system calls. */
__attribute__((noipa)) static void resume(void **fibre) { __builtin_longjmp(fibre, 1); }
__attribute__((noipa)) static void switch_fibres(void **from, void **to) {
  if (!__builtin_setjmp(from)) resume(to);
}

static void **choose_lane(void) {
  if (!arrived) lane = next_random(), stride = next_random() % LANES | 1;
  lane = (lane % LANES + stride) % LANES;
  threadIdx.x = first_thread + lane;
  return fibres[lane];
}

const unsigned long long *meet(int kind, unsigned mask, unsigned long long value) {
  unsigned long long *values = met[meetings % 2];
  void **own = fibres[lane];
  if (mask != ~0u || (arrived && kind != kind_met)) siglongjmp(on_fault, LAUNCH_FAILED);
  kind_met = kind, values[lane] = value;
  if (++arrived == LANES) arrived = 0, meetings++;
  switch_fibres(own, kind == RETURNED && !arrived ? scheduler : choose_lane());
  return values;
}

/* No two lanes read the same time. */
long long clock64(void) { return (long long)meetings * 1024 + lane; }

static void run_lane(void) {
  for (switch_fibres(fibres[lane], scheduler);; meet(RETURNED, ~0u, 0))
    running->kernel(running->address, running->number);
}

static void start_fibres(void) {
  static char stacks[LANES][STACK_SIZE + 192]; /* the odd size spreads them over the cache */
  static ucontext_t context;
  for (lane = 0; lane < LANES; lane++) {
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[lane], .ss_size = sizeof stacks[lane]};
    makecontext(&context, run_lane, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
  }
}

static void fault(int signal) { siglongjmp(on_fault, ILLEGAL_ADDRESS); }

static void run_warps(void) {
  static int has_fibres;
  if (!has_fibres) start_fibres();
  has_fibres = arrived = 0;
  size_t per_block = blockDim.x / LANES, warps = gridDim.x * per_block, start = next_random();
  size_t step = next_random() % 2 ? 1000003 : warps - 1;
  for (size_t turn = 0; turn < warps; turn++) {
    size_t warp = (start + turn * step) % warps;
    blockIdx.x = warp / per_block, first_thread = warp % per_block * LANES;
    switch_fibres(scheduler, choose_lane());
  }
  has_fibres = 1;
}

/* As on a GPU, a fault shows only at a later call. */
static void run(const launch *work) {
  struct sigaction before, handler = {.sa_handler = fault};
  running = work, gridDim.x = work->blocks, blockDim.x = work->threads;
  sigaction(SIGSEGV, &handler, &before);
  int error = sigsetjmp(on_fault, 1);
  if (error) sticky_error = error;
  else if (!sticky_error) run_warps();
  sigaction(SIGSEGV, &before, 0);
}

/* Modules, streams and graphs. A graph is a copy of the stream that captured it. */

typedef struct { int is_capturing, count; launch launches[1024]; } stream;

int cuModuleLoadData(void **module, const char *path) {
  NEEDS_CONTEXT;
  return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : (puts(dlerror()), INVALID_IMAGE);
}
int cuModuleUnload(void *module) { return dlclose(module) ? INVALID_VALUE : SUCCESS; }
int cuModuleGetFunction(void **function, void *module, const char *name) {
  NEEDS_CONTEXT;
  return (*function = dlsym(module, name)) ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(void *function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                   stream *into, void **parameters, void **extra) {
  NEEDS_CONTEXT;
  if (!blocks || !threads || threads % LANES || threads > MOST_THREADS || shared || extra ||
      grid_y * grid_z * block_y * block_z != 1 || (into && !into->is_capturing))
    return INVALID_VALUE;
  launch work = {function, blocks, threads, *(void **)parameters[0], *(long long *)parameters[1]};
  if (into) into->launches[into->count++] = work;
  else run(&work);
  return SUCCESS;
}

static int copy_of(stream **copy, const stream *original) {
  NEEDS_CONTEXT;
  return *copy = memcpy(malloc(sizeof(stream)), original, sizeof(stream)), SUCCESS;
}
int cuStreamCreate(stream **created, unsigned flags) { return copy_of(created, &(stream){0}); }
int cuStreamBeginCapture(stream *into, int mode) {
  return into && !into->is_capturing++ ? into->count = 0, SUCCESS : INVALID_VALUE;
}
int cuStreamEndCapture(stream *into, stream **graph) {
  return into->is_capturing-- ? copy_of(graph, into) : INVALID_VALUE;
}
int cuGraphInstantiateWithFlags(stream **executable, stream *graph, unsigned long long flags) {
  return copy_of(executable, graph);
}
int cuGraphLaunch(stream *graph, stream *into) {
  NEEDS_CONTEXT;
  for (int i = 0; i < graph->count; i++) run(graph->launches + i);
  return SUCCESS;
}
int cuStreamDestroy(stream *old) { return free(old), SUCCESS; }
int cuGraphDestroy(stream *old) { return free(old), SUCCESS; }
int cuGraphExecDestroy(stream *old) { return free(old), SUCCESS; }

/* The bindings find every function through this. */
int cuGetProcAddress_v2(const char *name, void **function, int cuda, uint64_t flags, int *found) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  if (found) *found = !*function;
  return SUCCESS;
}
