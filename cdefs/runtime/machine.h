/* The clock, the spin hint and the floating-point control register. */
#pragma once
#include <stdint.h>
#include <time.h>

static inline double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Kernels run under `float_mode_for`: round to nearest even, with no traps. */
#if defined(__x86_64__)

static inline void spin_hint(void)
{
    __builtin_ia32_pause();
}

static inline uint64_t float_mode_for(int flush_denormals)
{
    return 0x1f80 | (flush_denormals ? 0x8040 : 0);
}

static inline uint64_t swap_float_mode(uint64_t mode)
{
    uint32_t before, after = (uint32_t)mode;
    __asm__ volatile("stmxcsr %0\n\tldmxcsr %1" : "=m"(before) : "m"(after) : "memory");
    return before;
}

#elif defined(__aarch64__)

static inline void spin_hint(void)
{
    __asm__ volatile("yield");
}

static inline uint64_t float_mode_for(int flush_denormals)
{
    return flush_denormals ? 1u << 24 : 0;
}

static inline uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(before) : "r"(mode) : "memory");
    return before;
}

#else
#include <fenv.h>

static inline void spin_hint(void)
{
}

/* Standard C has no way to flush denormals. */
static inline uint64_t float_mode_for(int flush_denormals)
{
    (void)flush_denormals;
    return FE_TONEAREST;
}

static inline uint64_t swap_float_mode(uint64_t mode)
{
    int before = fegetround();
    fesetround((int)mode);
    return (uint64_t)before;
}

#endif
