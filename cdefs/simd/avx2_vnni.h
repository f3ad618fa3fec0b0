/* AVX2 with AVX-VNNI's dot products. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx2.h"

/* Given the intrinsics, gcc copies a loop's sums to and fro. A stand-in has nothing else. */
#ifdef __AVXVNNI__
#define ADD_DOT(name, sum, a, b)                                                                   \
    __asm__("%{vex%} vp" #name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#else
#define ADD_DOT(name, sum, a, b)                                                                   \
    sum = (vs32)_mm256_##name##_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b)
#endif

#include "vnni.h"

#undef ACCUMULATE_DOT_PAIR
