// Enough of CUDA to run the kernels' own source on a CPU. Each thread of a block is a fiber that runs until it meets
// a barrier or a shuffle. A warp runs as far ahead of the others as barriers allow, which exposes missing ones.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

namespace emulator {

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
constexpr unsigned MAX_THREADS = 1024, STACK = 32768;

static ucontext_t scheduler, fibers[MAX_THREADS];
static State states[MAX_THREADS];
static char stacks[MAX_THREADS][STACK];
static unsigned long long offered[MAX_THREADS], published[MAX_THREADS];
static void (*kernel)(void**);
static void** arguments;

static void wait(State state) {
    states[threadIdx.x] = state;
    swapcontext(&fibers[threadIdx.x], &scheduler);
}

static void run_thread() {
    kernel(arguments);
    states[threadIdx.x] = DONE;
}

static unsigned count(State state, unsigned first, unsigned length) {
    unsigned found = 0;
    for (unsigned thread = first; thread < first + length; thread++) found += states[thread] == state;
    return found;
}

// Returns false if only some of the warp's lanes reach a shuffle.
static bool run_warp(unsigned first, bool backwards) {
    for (;;) {
        for (unsigned lane = 0; lane < 32; lane++) {
            threadIdx.x = first + (backwards ? 31 - lane : lane);
            swapcontext(&scheduler, &fibers[threadIdx.x]);
        }
        if (count(AT_SHUFFLE, first, 32) < 32) return count(AT_SHUFFLE, first, 32) == 0;
        memcpy(published + first, offered + first, 32 * sizeof *offered);
    }
}

// Returns false if threads disagree about a barrier or a shuffle.
static bool run_block(bool backwards) {
#ifdef INDEPENDENT_THREADS  // a source with no barrier or shuffle needs no fibers, which are slow to switch
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        threadIdx.x = backwards ? blockDim.x - 1 - thread : thread;
        kernel(arguments);
    }
    return true;
#endif
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        getcontext(&fibers[thread]);
        fibers[thread].uc_stack.ss_sp = stacks[thread];
        fibers[thread].uc_stack.ss_size = STACK;
        fibers[thread].uc_link = &scheduler;
        makecontext(&fibers[thread], run_thread, 0);
    }
    do {
        for (unsigned first = 0; first < blockDim.x; first += 32)
            if (!run_warp(backwards ? blockDim.x - 32 - first : first, backwards)) return false;
    } while (count(AT_BARRIER, 0, blockDim.x) == blockDim.x);
    return count(DONE, 0, blockDim.x) == blockDim.x;
}

}  // namespace emulator

extern "C" bool emulate(void (*kernel)(void**), void** arguments, unsigned blocks, unsigned threads, bool backwards) {
    emulator::kernel = kernel;
    emulator::arguments = arguments;
    blockDim.x = threads;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = backwards ? blocks - 1 - block : block;
        if (!emulator::run_block(backwards)) return false;
    }
    return true;
}

inline void __syncthreads() { emulator::wait(emulator::AT_BARRIER); }

inline unsigned long long __shfl_xor_sync(unsigned, unsigned long long value, int lanes) {
    emulator::offered[threadIdx.x] = value;
    emulator::wait(emulator::AT_SHUFFLE);
    return emulator::published[threadIdx.x ^ lanes];
}

template <class T>
T atomicAdd(T* target, T value) {
    T old = *target;
    *target += value;
    return old;
}

template <class T>
void atomicMax(T* target, T value) {
    if (value > *target) *target = value;
}

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
