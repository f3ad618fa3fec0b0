#pragma once
#include "core.h"

enum roi_algorithm { ROI_MAX_EXACT, ROI_MAX_FLOAT, ROI_BILINEAR, ROI_ALIGN_AVG, ROI_ALIGN_MAX };

/* A fault's `index` is the box. */
enum { ROI_BAD_BATCH = 1, ROI_BAD_COORDINATE };

/* The most channels in an item, and the bins that it holds at a time. */
enum { ROI_CHANNELS = 128, ROI_BINS = 64 };

/* A box that has been checked, with y first. A `batch` of -1 marks one that gives zeros. */
struct roi_box {
    int64_t batch;
    float start[2], end[2];
};

/* A sample lies `weight` of the way from position `low` to position `high`. In a weighted sum,
 * `weight` is the share of position `low` alone. */
struct roi_tap {
    int64_t low, high;
    float weight;
};

/* One bin on one axis: `count` taps from `first`, or for max pooling that many positions.
 * `has_outside` says that some of its samples miss the map. */
struct roi_span {
    int64_t first, count;
    int has_outside;
};

/* In a backward pass `src` and `dst` are the gradients. The workspace holds the row-major
 * position of each maximum in its plane, or -1. */
struct roi_params {
    enum roi_algorithm algorithm;
    int aligned, sampling_ratio;
    float spatial_scale;
    struct tensor src, rois, dst, workspace;
    /* A `struct roi_box` for each row of `rois`. */
    struct ref boxes;
    /* Per thread, for each axis: a span for each bin, and taps for up to `samples` samples. */
    struct ref spans[2], taps[2];
    /* Per thread, in a backward pass of many bins: each pixel's count of terms, and its sums. */
    struct ref terms, totals;
    int64_t samples[2], block_channels;
};
