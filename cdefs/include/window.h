#pragma once
#include "core.h"

/* One spatial axis. Tap k of output o reads input o * stride - before + k * dilation. */
struct window {
    int64_t input, output, kernel, stride, dilation, before, after;
};
