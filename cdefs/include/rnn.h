#pragma once
#include "core.h"

enum rnn_algorithm { RNN_TANH, RNN_RELU, RNN_LSTM, RNN_GRU, RNN_GRU_RESET_BEFORE };

/* The most sequences in one item. */
enum { RNN_ROWS = 48 };

/* `lengths` is absent, or holds a checked int64 for each sequence. The last direction runs from
 * the end of each sequence if `is_reversed`.
 *
 * `workspace` is absent, or f32 of [steps][batch][directions][saved][units]. What a step saves is
 * its gates, after their activations, and then the state that it started from. An LSTM adds the
 * cell that it started from. A GRU adds the state's share of the candidate before the reset, or,
 * if the reset comes first, the state after it. Rows past a sequence's length are zero. */
struct rnn_layer {
    enum rnn_algorithm algorithm;
    int is_reversed;
    int64_t steps, batch, units, directions, gates, saved;
    struct ref lengths, workspace;
};

/* What passes from step to step, as f32 of [directions][batch][pitch]. In a forward pass `states`
 * holds two of those, and step s reads number s % 2. A backward pass carries the gradients. */
struct rnn_carry {
    int64_t pitch;
    struct ref states, cells;
};

/* Moves `state` and `cell` into the carry, or out of it. An absent one is zeros, or is left out. */
struct rnn_carry_params {
    struct rnn_layer layer;
    struct rnn_carry carry;
    int is_backward;
    struct tensor state, cell;
};

/* The time loop. An item is `block_rows` sequences by `block_units` units of one direction. If
 * that is all the units, it runs every step. Otherwise the job has a round for each product.
 *
 * `weights` are the state's, as panels for each direction and gate. `sequence` is dst or diff_dst.
 * `sums` is per thread. A forward pass reads `inputs`, the source's share of the gates, as
 * [directions][steps][batch][gates][units]. A backward pass writes the gradients of the source's
 * share and of the state's, as rows of [directions][gates][units] that are `gradient_pitch` apart.
 * Those two are one buffer unless the algorithm is RNN_GRU. */
struct rnn_params {
    struct rnn_layer layer;
    struct rnn_carry carry;
    int64_t block_rows, block_units, gradient_pitch;
    struct tensor sequence, bias;
    struct ref weights, sums, inputs, reset_states, input_gradients, state_gradients;
};

/* Copies `src` to row-major f32, with zeros past each sequence's length. */
struct rnn_trim_params {
    struct rnn_layer layer;
    struct tensor src;
    struct ref trimmed;
};

/* In a backward pass, the last seven tensors are the gradients of the arguments with their names.
 * `local` is per thread, and `gradients` holds doubles as
 * [steps][batch][directions][the source's share, the state's][gates][units]. */
struct reference_rnn_params {
    struct rnn_layer layer;
    struct ref local, gradients;
    struct tensor src, weights, weights_state, diff_src, diff_weights, diff_weights_state;
    struct tensor bias, bias_state, state, cell, dst, dst_state, dst_cell;
};
