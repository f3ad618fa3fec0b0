#include "include/rnn.h"
#include "reference.h"

static int64_t offset_of(const struct tensor *t, int64_t i, int64_t j, int64_t k)
{
    return i * t->strides[0] + j * t->strides[1] + k * t->strides[2];
}

/* An absent tensor reads as zeros, and is not written. */
static double load(const struct context *ctx, const struct tensor *t, int64_t i, int64_t j,
                   int64_t k)
{
    return t->at.slot ? tensor_load(ctx, t, offset_of(t, i, j, k)) : 0;
}

static void store(const struct context *ctx, const struct tensor *t, int64_t i, int64_t j,
                  int64_t k, double x)
{
    if (t->at.slot)
        tensor_store(ctx, t, offset_of(t, i, j, k), x);
}

static int64_t length_of(const struct rnn_layer *l, const struct context *ctx, int64_t n)
{
    return l->lengths.slot ? ((const int64_t *)at(ctx, l->lengths))[n] : l->steps;
}

/* Steps past the length stand for the padding. */
static int64_t time_of(const struct rnn_layer *l, int64_t d, int64_t length, int64_t step)
{
    return l->is_reversed && d == l->directions - 1 && step < length ? length - 1 - step : step;
}

static f32 *saved_at(const struct rnn_layer *l, const struct context *ctx, int64_t t, int64_t n,
                     int64_t d)
{
    return (f32 *)at(ctx, l->workspace) +
           ((t * l->batch + n) * l->directions + d) * l->saved * l->units;
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double state_share(const struct reference_rnn_params *p, const struct context *ctx,
                          int64_t d, int64_t row, const double *state)
{
    double sum = load(ctx, &p->bias_state, d, row, 0);
    for (int64_t k = 0; k < p->layer.units; k++)
        sum += state[k] * load(ctx, &p->weights_state, d, row, k);
    return sum;
}

/* Fills `gates` with all that the workspace saves, and moves `state` and `cell` on. */
static void take_step(const struct reference_rnn_params *p, const struct context *ctx, int64_t t,
                      int64_t n, int64_t d, double *state, double *cell, double *gates)
{
    enum rnn_algorithm algorithm = p->layer.algorithm;
    int64_t h = p->layer.units, rows = p->layer.gates * h;
    double *before = memcpy(gates + rows, state, (size_t)h * sizeof(double)), *extra = before + h;
    for (int64_t row = 0; row < rows; row++) {
        int64_t gate = row / h, u = row % h;
        double x = load(ctx, &p->bias, d, row, 0);
        for (int64_t k = 0; k < p->src.dims[2]; k++)
            x += load(ctx, &p->src, t, n, k) * load(ctx, &p->weights, d, row, k);
        if (algorithm == RNN_GRU && gate == 2)
            x += gates[u] * (extra[u] = state_share(p, ctx, d, row, before));
        else if (algorithm == RNN_GRU_RESET_BEFORE && gate == 2)
            x += state_share(p, ctx, d, row, extra);
        else
            x += state_share(p, ctx, d, row, before);
        gates[row] = algorithm == RNN_RELU                ? (x < 0 ? 0 : x)
                     : algorithm == RNN_TANH || gate == 2 ? tanh(x)
                                                          : logistic(x);
        if (algorithm == RNN_GRU_RESET_BEFORE && gate == 0)
            extra[u] = gates[u] * before[u];
    }
    for (int64_t u = 0; u < h; u++)
        if (algorithm == RNN_LSTM) {
            extra[u] = cell[u];
            cell[u] = gates[h + u] * cell[u] + gates[u] * gates[2 * h + u];
            state[u] = gates[3 * h + u] * tanh(cell[u]);
        } else if (p->layer.gates == 3) {
            state[u] = (1 - gates[h + u]) * gates[2 * h + u] + gates[h + u] * before[u];
        } else {
            state[u] = gates[u];
        }
}

/* An item is one sequence in one direction. */
KERNEL(reference_rnn, reference_rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t n = take_digit(&item, l->batch), d = item, h = l->units, length = length_of(l, ctx, n);
    double *state = at(ctx, p->local), *cell = state + h, *gates = cell + h;
    for (int64_t u = 0; u < h; u++)
        state[u] = load(ctx, &p->state, d, n, u), cell[u] = load(ctx, &p->cell, d, n, u);
    for (int64_t step = 0; step < l->steps; step++) {
        int64_t t = time_of(l, d, length, step);
        if (step < length)
            take_step(p, ctx, t, n, d, state, cell, gates);
        for (int64_t u = 0; u < h; u++)
            store(ctx, &p->dst, t, n, d * h + u, step < length ? state[u] : 0);
        for (int64_t i = 0; l->workspace.slot && i < l->saved * h; i++)
            saved_at(l, ctx, t, n, d)[i] = step < length ? (float)gates[i] : 0;
    }
    for (int64_t u = 0; u < h; u++) {
        store(ctx, &p->dst_state, d, n, u, state[u]);
        store(ctx, &p->dst_cell, d, n, u, cell[u]);
    }
}

static double *gradients_at(const struct reference_rnn_params *p, const struct context *ctx,
                            int64_t t, int64_t n, int64_t d)
{
    const struct rnn_layer *l = &p->layer;
    return (double *)at(ctx, p->gradients) +
           ((t * l->batch + n) * l->directions + d) * 2 * l->gates * l->units;
}

/* Rows `first` to `end` of the gates' gradients, times one column of the weights. */
static double through(const struct context *ctx, const struct tensor *weights, int64_t d,
                      const double *gradients, int64_t first, int64_t end, int64_t column)
{
    double sum = 0;
    for (int64_t row = first; row < end; row++)
        sum += gradients[row] * load(ctx, weights, d, row, column);
    return sum;
}

/* Turns the gradients of a step's state and cell into those of the step before. */
static void undo_step(const struct reference_rnn_params *p, const struct context *ctx, int64_t d,
                      const f32 *saved, double *state, double *cell, double *of_input)
{
    enum rnn_algorithm algorithm = p->layer.algorithm;
    int64_t h = p->layer.units, rows = p->layer.gates * h;
    double *of_state = of_input + rows;
    for (int64_t u = 0; u < h; u++) {
        double diff = state[u], first = saved[u];
        state[u] = 0;
        if (algorithm == RNN_LSTM) {
            double f = saved[h + u], g = saved[2 * h + u], o = saved[3 * h + u];
            double before = saved[5 * h + u], squashed = tanh(f * before + first * g);
            cell[u] += diff * o * (1 - squashed * squashed);
            of_input[u] = cell[u] * g * first * (1 - first);
            of_input[h + u] = cell[u] * before * f * (1 - f);
            of_input[2 * h + u] = cell[u] * first * (1 - g * g);
            of_input[3 * h + u] = diff * squashed * o * (1 - o);
            cell[u] *= f;
        } else if (p->layer.gates == 3) {
            double z = saved[h + u], candidate = saved[2 * h + u];
            of_input[2 * h + u] = diff * (1 - z) * (1 - candidate * candidate);
            of_input[h + u] = diff * (saved[3 * h + u] - candidate) * z * (1 - z);
            of_input[u] = of_input[2 * h + u] * saved[4 * h + u] * first * (1 - first);
            state[u] = diff * z;
        } else {
            of_input[u] = algorithm == RNN_TANH ? diff * (1 - first * first)
                          : first <= 0          ? 0
                                                : diff;
        }
    }
    for (int64_t u = 0; algorithm == RNN_GRU_RESET_BEFORE && u < h; u++) {
        double r = saved[u], diff = through(ctx, &p->weights_state, d, of_input, 2 * h, rows, u);
        of_input[u] = diff * saved[3 * h + u] * r * (1 - r);
        state[u] += diff * r;
    }
    for (int64_t row = 0; row < rows; row++)
        of_state[row] = of_input[row] * (algorithm == RNN_GRU && row >= 2 * h ? saved[row % h] : 1);
    int64_t end = algorithm == RNN_GRU_RESET_BEFORE ? 2 * h : rows;
    for (int64_t u = 0; u < h; u++)
        state[u] += through(ctx, &p->weights_state, d, of_state, 0, end, u);
}

/* An item is one sequence in one direction. */
KERNEL(reference_rnn_gates_gradient, reference_rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t n = take_digit(&item, l->batch), d = item, h = l->units, length = length_of(l, ctx, n);
    double *state = at(ctx, p->local), *cell = state + h;
    for (int64_t u = 0; u < h; u++)
        state[u] = load(ctx, &p->dst_state, d, n, u), cell[u] = load(ctx, &p->dst_cell, d, n, u);
    for (int64_t step = length - 1; step >= 0; step--) {
        int64_t t = time_of(l, d, length, step);
        for (int64_t u = 0; u < h; u++)
            state[u] += load(ctx, &p->dst, t, n, d * h + u);
        undo_step(p, ctx, d, saved_at(l, ctx, t, n, d), state, cell, gradients_at(p, ctx, t, n, d));
    }
    for (int64_t u = 0; u < h; u++) {
        store(ctx, &p->state, d, n, u, state[u]);
        store(ctx, &p->cell, d, n, u, cell[u]);
    }
}

/* An item is one time of one sequence. */
KERNEL(reference_rnn_data_gradient, reference_rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t n = take_digit(&item, l->batch), t = item;
    for (int64_t k = 0; k < p->diff_src.dims[2]; k++) {
        double sum = 0;
        for (int64_t d = 0; d < l->directions && t < length_of(l, ctx, n); d++)
            sum += through(ctx, &p->weights, d, gradients_at(p, ctx, t, n, d), 0,
                           l->gates * l->units, k);
        store(ctx, &p->diff_src, t, n, k, sum);
    }
}

/* An item is one row of the weights. A bias is the weight of an input that is always 1. */
KERNEL(reference_rnn_weights_gradient, reference_rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t h = l->units, rows = l->gates * h, row = take_digit(&item, rows), d = item;
    int64_t source = l->algorithm == RNN_GRU_RESET_BEFORE && row >= 2 * h ? rows + h : rows;
    for (int of_state = 0; of_state < 2; of_state++) {
        int64_t columns = of_state ? h : p->src.dims[2];
        for (int64_t k = 0; k <= columns; k++) {
            double sum = 0;
            for (int64_t n = 0; n < l->batch; n++)
                for (int64_t t = 0; t < length_of(l, ctx, n); t++)
                    sum += gradients_at(p, ctx, t, n, d)[of_state * rows + row] *
                           (k == columns ? 1
                            : of_state   ? saved_at(l, ctx, t, n, d)[source + k]
                                         : load(ctx, &p->src, t, n, k));
            if (k == columns)
                store(ctx, of_state ? &p->bias_state : &p->bias, d, row, 0, sum);
            else
                store(ctx, of_state ? &p->diff_weights_state : &p->diff_weights, d, row, k, sum);
        }
    }
}
