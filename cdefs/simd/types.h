/* The vector types and their plain moves. An instruction set's header includes this once it has
 * defined VLEN, the floats in a vector. */
#pragma once

#define VBYTES (4 * VLEN)
/* A segment is 16 bytes of a vector. */
#define SEGMENTS (VLEN / 4)

typedef float vf32 __attribute__((vector_size(4 * VLEN)));
typedef int32_t vs32 __attribute__((vector_size(4 * VLEN)));
typedef uint32_t vu32 __attribute__((vector_size(4 * VLEN)));
typedef uint16_t vu16 __attribute__((vector_size(4 * VLEN)));
typedef int16_t vs16 __attribute__((vector_size(4 * VLEN)));
typedef uint8_t vu8 __attribute__((vector_size(4 * VLEN)));
typedef int8_t vs8 __attribute__((vector_size(4 * VLEN)));
typedef int64_t vs64 __attribute__((vector_size(4 * VLEN)));
typedef uint64_t vu64 __attribute__((vector_size(4 * VLEN)));
typedef double vf64 __attribute__((vector_size(4 * VLEN)));
/* VLEN lanes of 64 bits, in two registers. Use them for arithmetic and conversions within one
 * function: gcc compares them lane by lane, and passes them through memory. */
typedef int64_t wide_s64 __attribute__((vector_size(8 * VLEN), aligned(1)));
typedef uint64_t wide_u64 __attribute__((vector_size(8 * VLEN), aligned(1)));
typedef double wide_f64 __attribute__((vector_size(8 * VLEN), aligned(1)));
typedef float vf32_unaligned __attribute__((vector_size(4 * VLEN), aligned(1)));
typedef int32_t vs32_unaligned __attribute__((vector_size(4 * VLEN), aligned(1)));

/* Makes the compiler finish a vector here, in the register that it already has. Without this it
 * reorders an unrolled tile until the sums spill. */
#if defined(__AVX512F__) || (defined(__AVX2__) && VLEN == 8)
#define PIN_VECTOR(x) __asm__ volatile("" : "+v"(x))
#elif defined(__aarch64__) && VLEN == 4
#define PIN_VECTOR(x) __asm__ volatile("" : "+w"(x))
#else
#define PIN_VECTOR(x) (void)(x)
#endif

/* sum + a * b, in the register that holds `sum`. Left to choose among x86's three forms of FMA, gcc
 * moves a tile's sums from register to register, and spills them. */
#if defined(__AVX512F__) || (defined(__FMA__) && VLEN == 8)
#define ACCUMULATE(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define ACCUMULATE(sum, a, b) ((sum) = vf32_fma(a, b, sum))
#endif

/* The same for vs32_dot with two vectors of weights, using up `a`. AVX2's widening form leaves a
 * tile exactly one spare register, and runs fastest with both multiplications first. */
#if defined(__AVX2__) && VLEN == 8
#define ACCUMULATE_DOT_PAIR(sum0, sum1, a, b0, b1)                                                 \
    __asm__ volatile("vpmaddwd %3, %2, %%ymm15\n\tvpmaddwd %4, %2, %2\n\t"                         \
                     "vpaddd %%ymm15, %0, %0\n\tvpaddd %2, %1, %1"                                 \
                     : "+&x"(sum0), "+&x"(sum1), "+&x"(a)                                          \
                     : "x"(b0), "x"(b1)                                                            \
                     : "xmm15")
#endif

INLINE vf32 vf32_load(const f32 *p)
{
    return *(const vf32_unaligned *)p;
}

INLINE void vf32_store(f32 *p, vf32 x)
{
    *(vf32_unaligned *)p = x;
}

INLINE vs32 vs32_load(const void *p)
{
    return *(const vs32_unaligned *)p;
}

INLINE void vs32_store(void *p, vs32 x)
{
    *(vs32_unaligned *)p = x;
}

INLINE vs32 vs32_splat(int32_t x)
{
    return (vs32){0} + x;
}

/* memcpy for fewer bytes than a vector holds, with no call. */
INLINE void copy_short(void *to, const void *from, int64_t bytes)
{
    UNROLLED_FOR (int64_t size = 2 * VLEN; size > 0; size /= 2)
        if (bytes & size) {
            int64_t done = bytes & ~(2 * size - 1) & (4 * VLEN - 1);
            memcpy((char *)to + done, (const char *)from + done, (size_t)size);
        }
}
