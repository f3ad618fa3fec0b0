#pragma once
#include "core.h"

enum { HUGE_PAGE_BYTES = 2097152 };

/* Asks the system to move the aligned HUGE_PAGE_BYTES at `address` into one page. Their addresses
 * and contents stay the same. It may refuse, as Linux does before 6.1. */
void primdnn_use_huge_page(uintptr_t address);
