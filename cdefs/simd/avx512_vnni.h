/* AVX-512 with the dot products of four bytes and of two s16. */
#pragma once

#define INT8_SOURCE TYPE_U8
#include "avx512.h"

/* Given the intrinsics, gcc copies a loop's sums to and fro. A stand-in has nothing else. */
#ifdef __AVX512VNNI__
#define ADD_DOT(name, sum, a, b) __asm__("vp" #name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define ADD_DOT(name, sum, a, b)                                                                   \
    sum = (vs32)_mm512_##name##_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#endif

#include "vnni.h"
