/* Run-time detection. Built with baseline flags, so it is safe on any CPU. */
#include "cpu.h"
#include "runtime.h"
#include <string.h>

#ifdef __APPLE__
#include <sys/sysctl.h>

/* 0 for a name that this release of macOS lacks. A 32-bit value fills the low half. */
static int64_t system_number(const char *name)
{
    int64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

/* On Apple silicon, a cluster of cores shares one cache. Level 0 is the performance cores. */
int64_t primdnn_l2_bytes(void)
{
    int64_t sharers = system_number("hw.perflevel0.cpusperl2");
    return sharers ? system_number("hw.perflevel0.l2cachesize") / sharers
                   : system_number("hw.l2cachesize");
}

#else

int64_t primdnn_l2_bytes(void)
{
    return 0;
}

#endif

#if defined(__x86_64__)
#include <cpuid.h>

/* Older compilers' headers lack this bit. */
enum { AVX_VNNI = 1 << 4 };

static int has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

int primdnn_cpu_has(const char *feature)
{
    unsigned a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) ||
        !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !__get_cpuid_count(7, 0, &a, &b, &c, &d))
        return 0;
    /* The registers are usable only if the operating system saves them. */
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));

    if (!strcmp(feature, "avx2"))
        return has_all(saved_state, 0x06) && has_all(b, bit_AVX2);
    if (!strcmp(feature, "avx512"))
        return has_all(saved_state, 0xe6) &&
               has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    /* Zen 4, which is AMD's family 19h, has 256-bit units. */
    if (!strcmp(feature, "halved_avx512"))
        return __get_cpuid(1, &a, &b, &c, &d) && (a & 0xff00f00) == 0xa00f00;
    if (!strcmp(feature, "vnni"))
        return has_all(c, bit_AVX512VNNI);
    /* The rest are in subleaf 1, and `a` holds the number of the last subleaf. */
    if (a < 1 || !__get_cpuid_count(7, 1, &a, &b, &c, &d))
        return 0;
    if (!strcmp(feature, "avx_vnni"))
        return has_all(a, AVX_VNNI);
    return !strcmp(feature, "bf16") && has_all(a, bit_AVX512BF16);
}

#elif defined(__aarch64__) && defined(__APPLE__)

int primdnn_cpu_has(const char *feature)
{
    return !strcmp(feature, "dotprod") && system_number("hw.optional.arm.FEAT_DotProd");
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

int primdnn_cpu_has(const char *feature)
{
    return !strcmp(feature, "dotprod") && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
}

#else

int primdnn_cpu_has(const char *feature)
{
    (void)feature;
    return 0;
}

#endif
