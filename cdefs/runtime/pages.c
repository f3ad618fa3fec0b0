#define _GNU_SOURCE
#include "pages.h"
#include <sys/mman.h>

#if defined(__linux__) && !defined(MADV_COLLAPSE)
#define MADV_COLLAPSE 25
#endif

void primdnn_use_huge_page(__attribute__((unused)) uintptr_t address)
{
#ifdef __linux__
    madvise((void *)address, HUGE_PAGE_BYTES, MADV_COLLAPSE);
#endif
}
