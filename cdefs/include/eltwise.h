#pragma once
#include "core.h"

enum eltwise_algorithm { ELTWISE_RELU, ELTWISE_CLIP, ELTWISE_LINEAR };

struct eltwise {
    enum eltwise_algorithm algorithm;
    float alpha, beta;
};
