/* The forward time loop. Each panel of units gets its product, and then its gates while the sums
 * are still in L1. */
#include "elementary.h"
#include "kernels/rnn/steps.h"

/* One vector of one sequence's units, of which `n` exist. `bias` and `saved` may be null. */
struct site {
    int64_t units, n;
    const float *sums, *before;
    const f32 *inputs, *bias;
    float *after, *cell, *reset_state;
    f32 *dst, *saved;
};

INLINE vf32 input_share(const struct site *s, int gate)
{
    return vf32_load_upto(s->inputs + gate * s->units, s->n);
}

/* `nth` is the gate's place in the product. */
INLINE vf32 state_share(const struct site *s, int gate, int nth)
{
    vf32 sum = vf32_load(s->sums + nth * GATE_SUMS);
    return s->bias ? sum + vf32_load_upto(s->bias + gate * s->units, s->n) : sum;
}

INLINE vf32 both_shares(const struct site *s, int gate)
{
    return input_share(s, gate) + state_share(s, gate, gate);
}

INLINE vf32 saving(const struct site *s, int place, vf32 x)
{
    if (s->saved)
        vf32_store_upto(s->saved + place * s->units, x, s->n);
    return x;
}

/* A gate below e^-80 is shut, which keeps denormals out of the state. */
INLINE void logistic_batch(vf32 *x, int count)
{
    vf32 e[EXP_BATCH];
    FOR_BATCH e[v] = vf32_min(vf32_splat(80), -x[v]);
    vf32_exp_quick_batch(e, count);
    FOR_BATCH x[v] = (vf32)((vs32)(1 / (e[v] + 1)) & ~(x[v] < -80));
}

INLINE vf32 lstm_state(const struct site *s)
{
    vf32 gates[] = {both_shares(s, 0), both_shares(s, 1), both_shares(s, 3)};
    logistic_batch(gates, 3);
    vf32 added = saving(s, 0, gates[0]) * saving(s, 2, vf32_tanh(both_shares(s, 2)));
    vf32 cell = vf32_fma(saving(s, 1, gates[1]), saving(s, 5, vf32_load(s->cell)), added);
    vf32_store(s->cell, cell);
    return saving(s, 3, gates[2]) * vf32_tanh(cell);
}

/* The reset gate, and then the update gate. */
INLINE void gru_gates(const struct site *s, vf32 gates[2])
{
    gates[0] = both_shares(s, 0), gates[1] = both_shares(s, 1);
    logistic_batch(gates, 2);
    saving(s, 0, gates[0]), saving(s, 1, gates[1]);
}

INLINE vf32 gru_state(const struct site *s, vf32 update, vf32 share)
{
    vf32 candidate = saving(s, 2, vf32_tanh(input_share(s, 2) + share));
    return vf32_fma(update, vf32_load(s->before) - candidate, candidate);
}

INLINE void apply_gates(const struct rnn_layer *l, int64_t phase, const struct site *s)
{
    vf32 state, gates[2];
    switch (l->algorithm) {
    case RNN_TANH: state = saving(s, 0, vf32_tanh(both_shares(s, 0))); break;
    case RNN_RELU: state = saving(s, 0, vf32_max_nan(both_shares(s, 0), (vf32){0})); break;
    case RNN_LSTM: state = lstm_state(s); break;
    case RNN_GRU:
        gru_gates(s, gates);
        state = gru_state(s, gates[1], gates[0] * saving(s, 4, state_share(s, 2, 2)));
        break;
    default:
        /* A GRU has no cell, so the update gate waits there for the second product. */
        if (phase == 0) {
            gru_gates(s, gates);
            vf32_store(s->reset_state, saving(s, 4, gates[0] * vf32_load(s->before)));
            vf32_store(s->cell, gates[1]);
            return;
        }
        state = gru_state(s, vf32_load(s->cell), state_share(s, 2, 0));
    }
    saving(s, (int)l->gates, vf32_load(s->before));
    vf32_store(s->after, state);
    vf32_store_upto(s->dst, state, s->n);
}

INLINE const f32 *input_row(const struct rnn_params *p, const struct context *ctx,
                            int64_t direction, int64_t time, int64_t row)
{
    const struct rnn_layer *l = &p->layer;
    return (const f32 *)at(ctx, p->inputs) +
           ((direction * l->steps + time) * l->batch + row) * l->gates * l->units;
}

NOINLINE void finish_panel(const struct rnn_params *p, const struct context *ctx, int64_t direction,
                           const struct running *r, int64_t step, int64_t phase, int64_t panel)
{
    const struct rnn_layer *l = &p->layer;
    const f32 *bias = (const f32 *)at(ctx, p->bias.at) + direction * p->bias.strides[0];
    for (int64_t unit = panel; unit < min64(panel + TILE_N, l->units); unit += VLEN)
        for (int64_t i = 0; i < r->count; i++) {
            int64_t row = r->rows[i], time = r->times[i];
            int64_t carried = (direction * l->batch + row) * p->carry.pitch + unit;
            struct site s = {
                .units = l->units,
                .n = l->units - unit,
                .sums = (const float *)at(ctx, p->sums) + i * TILE_N + unit - panel,
                .before = states_before(l, &p->carry, ctx, step) + carried,
                .inputs = input_row(p, ctx, direction, time, row) + unit,
                .bias = p->bias.at.slot ? bias + unit : NULL,
                .after = states_before(l, &p->carry, ctx, step + 1) + carried,
                .cell = (float *)at(ctx, p->carry.cells) + carried,
                .reset_state = (float *)at(ctx, p->reset_states) + carried,
                .dst = sequence_row(p, ctx, direction, time, row) + unit,
                .saved = l->workspace.slot ? saved_row(l, ctx, direction, time, row) + unit : NULL,
            };
            apply_gates(l, phase, &s);
        }
}

static void clear_padding(const struct rnn_params *p, const struct context *ctx,
                          const struct part *part, int64_t time)
{
    const struct rnn_layer *l = &p->layer;
    for (int64_t row = part->row; row < part->end_row; row++)
        if (time >= sequence_length(l, ctx, row)) {
            clear_units(l, part, sequence_row(p, ctx, part->direction, time, row), 1);
            if (l->workspace.slot)
                clear_units(l, part, saved_row(l, ctx, part->direction, time, row), l->saved);
        }
}

KERNEL(rnn_forward, rnn_params)
{
    const struct rnn_layer *l = &p->layer;
    int64_t phases = phases_of(l);
    struct part part = part_of(p, item, l->steps * phases);
    struct running r;
    struct gate_product g = {.direction = part.direction};
    for (int64_t round = part.round; round < part.end_round; round++) {
        int64_t step = round, phase = take_digit(&step, phases);
        find_running(l, ctx, &part, step, &r);
        if (phase == 0)
            clear_padding(p, ctx, &part, step);
        float *source = phase ? at(ctx, p->reset_states) : states_before(l, &p->carry, ctx, step);
        g.first_gate = 2 * phase, g.gates = phases == 1 ? l->gates : 2 - phase, g.count = r.count;
        for (int64_t i = 0; i < r.count; i++)
            g.rows[i] = (uintptr_t)carry_row(l, &p->carry, source, part.direction, r.rows[i]);
        for (int64_t nth = 0; nth * TILE_N < part.units && r.count; nth++) {
            int64_t unit = panel_unit(&part, step, nth);
            for (int64_t i = 0; i < r.count; i++)
                prefetch_units(input_row(p, ctx, part.direction, r.times[i], r.rows[i]) + unit,
                               l->units, l->gates);
            multiply_gates(p, ctx, &g, unit, panel_unit(&part, step, nth + 1));
            finish_panel(p, ctx, part.direction, &r, step, phase, unit);
        }
    }
}
