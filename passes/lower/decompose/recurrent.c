/* LSTM, GRU and RNN as one Scan a direction. What does not depend on the state, above all the
 * projection of the input, is computed for all steps before it.
 *
 * DynamicQuantizeLSTM rounds the input, and each step's state, to the range of the whole batch. So
 * there the rows that have ended count too, and must hold what they hold in the runtime. */
#include "base/strings.h"
#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/decompose/recurrent_activations.h"
#include "patterns/rule.h"

#include <math.h>

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_B,
    INPUT_LENGTHS,
    INPUT_INITIAL_H,
    INPUT_INITIAL_C,
    INPUT_PEEPHOLES,
    INPUT_W_SCALE, /* these four are DynamicQuantizeLSTM's */
    INPUT_W_ZERO,
    INPUT_R_SCALE,
    INPUT_R_ZERO,
    INPUT_COUNT,
};

static const int input_ranks[INPUT_W_SCALE] = {3, 3, 3, 2, 1, 3, 3, 2};

enum {
    MAX_ACTIVATIONS = 3,
    MAX_STATES = 2,
};

/* What both directions share. */
typedef struct {
    const oo_node *node;
    oo_op kind;
    int directions, states, activation_count;
    bool batch_first, is_quantized;
    oo_activation activations[2 * MAX_ACTIVATIONS];
    oo_value *inputs[INPUT_COUNT]; /* of known ranks, which a Scan needs */
    oo_value *x;                   /* [time, batch, features] */
    oo_value *live;     /* [time, batch, 1]: the step lies within its sequence; or NULL */
    oo_value *was_live; /* the same of the step before, where a quantised layer needs it */
} layer;

/* One direction's step. `outer` builds before the Scan, `b` in its body. */
typedef struct {
    const layer *layer;
    int direction;
    oo_builder *outer, *b;
    oo_value *late_bias; /* the recurrent bias, where it cannot join the projection */
    oo_value *projected;
    oo_value *recurring;         /* h, as the recurrent weights see it */
    oo_value *state[MAX_STATES]; /* h, and an LSTM's c */
} cell;

static oo_value *activate(const cell *c, int which, oo_value *x)
{
    int index = c->direction * c->layer->activation_count + which;
    return oo_build_activation(c->b, &c->layer->activations[index], x);
}

static oo_value *gate(const cell *c, int which, oo_value *x)
{
    float limit = oo_get_float(c->layer->node, "clip", INFINITY);
    if (isfinite(limit))
        x = OO_EMIT(c->b, Clip, x, oo_build_scalar_like(c->b, -limit, x),
                    oo_build_scalar_like(c->b, limit, x));
    return activate(c, which, x);
}

static oo_value **split(oo_builder *b, oo_value *x, int64_t axis, int parts)
{
    return oo_build_node(b, OO_OP_Split, OO_ATTRS(oo_attr_int("axis", axis)), &x, 1, parts)
        ->outputs;
}

/* This direction's part of an input, or NULL if that is omitted. */
static oo_value *own_part(const cell *c, int input, int64_t axis)
{
    oo_value *whole = c->layer->inputs[input];
    if (!whole)
        return NULL;
    if (c->layer->directions > 1)
        whole = split(c->outer, whole, axis, 2)[c->direction];
    return oo_build_squeeze(c->outer, whole, OO_INTS(axis));
}

static oo_value *weight(const cell *c, int input)
{
    return oo_build_transpose(c->outer, own_part(c, input, 0), OO_INTS(1, 0));
}

static oo_value *times_weight(const cell *c, oo_builder *b, oo_value *x, int input)
{
    if (!c->layer->is_quantized)
        return OO_EMIT(b, MatMul, x, weight(c, input));
    int scale = input == INPUT_W ? INPUT_W_SCALE : INPUT_R_SCALE;
    oo_value **rounded =
        oo_build_node(b, OO_OP_DynamicQuantizeLinear, OO_NO_ATTRS, &x, 1, 3)->outputs;
    oo_value *total = OO_EMIT(b, MatMulInteger, rounded[0], own_part(c, input, 0), rounded[2],
                              own_part(c, scale + 1, 0));
    return OO_EMIT(b, Mul, oo_build_cast(b, total, OO_FLOAT),
                   OO_EMIT(b, Mul, rounded[1], own_part(c, scale, 0)));
}

static oo_value *all_gates(const cell *c)
{
    return OO_EMIT(c->b, Add, c->projected, times_weight(c, c->b, c->recurring, INPUT_R));
}

static oo_value *peeping(const cell *c, oo_value *x, int which, oo_value *memory)
{
    oo_value *peepholes = own_part(c, INPUT_PEEPHOLES, 0);
    if (!peepholes)
        return x;
    return OO_EMIT(c->b, Add, x,
                   OO_EMIT(c->b, Mul, split(c->outer, peepholes, 0, 3)[which], memory));
}

static oo_value *complement(oo_builder *b, oo_value *x)
{
    return OO_EMIT(b, Sub, oo_build_scalar_like(b, 1, x), x);
}

/* The gates lie in the order input, output, forget, cell. */
static void lstm_step(const cell *c, oo_value **next)
{
    oo_builder *b = c->b;
    oo_value **gates = split(b, all_gates(c), 1, 4);
    oo_value *memory = c->state[1];
    oo_value *in = gate(c, 0, peeping(c, gates[0], 0, memory));
    oo_value *forget = oo_get_int(c->layer->node, "input_forget", 0)
                           ? complement(b, in)
                           : gate(c, 0, peeping(c, gates[2], 2, memory));
    next[1] =
        OO_EMIT(b, Add, OO_EMIT(b, Mul, forget, memory), OO_EMIT(b, Mul, in, gate(c, 1, gates[3])));
    oo_value *out = gate(c, 0, peeping(c, gates[1], 1, next[1]));
    next[0] = OO_EMIT(b, Mul, out, activate(c, 2, next[1]));
}

static bool resets_late(const oo_node *node)
{
    return node->op == OO_OP_GRU && oo_get_int(node, "linear_before_reset", 0);
}

/* The gates lie in the order update, reset, hidden. */
static oo_value *gru_step(const cell *c)
{
    oo_builder *b = c->b;
    oo_value *h = c->state[0];
    oo_value **from_x = split(b, c->projected, 1, 3);
    oo_value *r = weight(c, INPUT_R);
    bool late = resets_late(c->layer->node);
    oo_value **from_h = NULL;
    oo_value **weights = NULL;
    if (late) {
        oo_value *all = OO_EMIT(b, MatMul, h, r);
        from_h = split(b, c->late_bias ? OO_EMIT(b, Add, all, c->late_bias) : all, 1, 3);
    } else {
        weights = split(c->outer, r, 1, 3);
    }
    oo_value *gates[2];
    for (int i = 0; i < 2; i++)
        gates[i] = gate(
            c, 0, OO_EMIT(b, Add, from_x[i], late ? from_h[i] : OO_EMIT(b, MatMul, h, weights[i])));
    oo_value *reset = late ? OO_EMIT(b, Mul, gates[1], from_h[2])
                           : OO_EMIT(b, MatMul, OO_EMIT(b, Mul, gates[1], h), weights[2]);
    oo_value *candidate = gate(c, 1, OO_EMIT(b, Add, from_x[2], reset));
    return OO_EMIT(b, Add, OO_EMIT(b, Mul, complement(b, gates[0]), candidate),
                   OO_EMIT(b, Mul, gates[0], h));
}

static oo_value *project_input(cell *c)
{
    oo_builder *b = c->outer;
    oo_value *projected = times_weight(c, b, c->layer->x, INPUT_W);
    oo_value *both = own_part(c, INPUT_B, 0);
    if (!both)
        return projected;
    oo_value **bias = split(b, both, 0, 2);
    if (resets_late(c->layer->node))
        c->late_bias = bias[1];
    return OO_EMIT(b, Add, projected, c->late_bias ? bias[0] : OO_EMIT(b, Add, bias[0], bias[1]));
}

static oo_value *initial_state(const cell *c, int which)
{
    oo_builder *b = c->outer;
    const layer *l = c->layer;
    oo_value *given = own_part(c, INPUT_INITIAL_H + which, l->batch_first);
    if (given)
        return given;
    oo_value *sizes[] = {oo_build_dims(b, l->x, OO_INTS(1)),
                         oo_build_dims(b, l->inputs[INPUT_R], OO_INTS(l->is_quantized ? 1 : 2))};
    return oo_build_filled(b, 0, l->x, oo_build_concat(b, 0, sizes, 2));
}

/* An input of the body: a [batch, width] matrix, whose width is the last dimension of `like`. */
static oo_value *step_input(const cell *c, const oo_value *like)
{
    const oo_dim *dims[] = {oo_dim_of(c->layer->x, 1), oo_dim_of(like, -1)};
    return oo_build_input(c->b, oo_tensor_type(c->b->ctx, oo_dtype_of(like), 2, dims));
}

static oo_value *or_zero(oo_builder *b, oo_value *keep, oo_value *x)
{
    return keep ? OO_EMIT(b, Where, keep, x, oo_build_scalar_like(b, 0, x)) : x;
}

/* Past a sequence's end the state stands still and the output is zero, which serves backwards
 * too. */
static void build_step(const cell *c, oo_value *live)
{
    oo_builder *b = c->b;
    oo_value *next[MAX_STATES] = {0};
    if (c->layer->kind == OO_OP_LSTM)
        lstm_step(c, next);
    else
        next[0] = c->layer->kind == OO_OP_GRU ? gru_step(c) : gate(c, 0, all_gates(c));
    for (int i = 0; i < c->layer->states; i++)
        oo_build_output(b, live ? OO_EMIT(b, Where, live, next[i], c->state[i]) : next[i]);
    oo_build_output(b, or_zero(b, live, next[0]));
}

static oo_value *each_row_reversed(oo_builder *b, const layer *l, oo_value *steps)
{
    return OO_EMIT(b, ReverseSequence, steps, oo_build_cast(b, l->inputs[INPUT_LENGTHS], OO_INT64));
}

/* Gives the last states, and then every step's h. */
static oo_value **build_direction(oo_builder *outer, const layer *l, int direction, bool backwards)
{
    bool starts_together = backwards && l->is_quantized && l->live;
    oo_builder body = oo_build_subgraph(outer, "step");
    cell c = {.layer = l, .direction = direction, .outer = outer, .b = &body};
    oo_value *inputs[MAX_STATES + 3];
    int count = 0;
    for (; count < l->states; count++) {
        inputs[count] = initial_state(&c, count);
        c.state[count] = step_input(&c, inputs[count]);
    }
    inputs[count] = project_input(&c);
    if (starts_together)
        inputs[count] = each_row_reversed(outer, l, inputs[count]);
    c.projected = step_input(&c, inputs[count++]);
    c.recurring = c.state[0];
    if (l->was_live) {
        inputs[count++] = l->was_live;
        c.recurring = or_zero(&body, step_input(&c, l->was_live), c.recurring);
    }
    if (l->live)
        inputs[count++] = l->live;
    build_step(&c, l->live ? step_input(&c, l->live) : NULL);

    int scanned = count - l->states;
    const int64_t reversed[] = {1, 1};
    const oo_attr attrs[] = {
        oo_attr_graph("body", body.graph),
        oo_attr_int("num_scan_inputs", scanned),
        oo_attr_ints("scan_input_directions", (oo_ints){reversed, scanned}),
        oo_attr_ints("scan_output_directions", (oo_ints){reversed, 1}),
    };
    oo_node *scan =
        oo_build_node(outer, OO_OP_Scan, (oo_attrs){attrs, backwards && !starts_together ? 4 : 2},
                      inputs, count, l->states + 1);
    oo_close_subgraph(outer, &body);
    oo_value **results =
        oo_memdup(outer->scratch, scan->outputs, (l->states + 1) * sizeof(oo_value *));
    if (starts_together)
        results[l->states] = each_row_reversed(outer, l, results[l->states]);
    return results;
}

/* 0 to n - 1 as int64[n, 1, 1]. */
static oo_value *step_numbers(oo_builder *b, oo_value *x)
{
    if (oo_builder_opset(b) >= 11)
        return oo_build_unsqueeze(
            b, OO_EMIT(b, Range, oo_build_int(b, 0), oo_build_dim(b, x, 0), oo_build_int(b, 1)),
            OO_INTS(1, 2));
    oo_value *steps = oo_build_dims(b, x, OO_INTS(0));
    oo_value *numbers = OO_EMIT(b, NonZero, oo_build_filled(b, 1, steps, steps));
    return oo_build_unsqueeze(b, oo_build_transpose(b, numbers, OO_INTS(1, 0)), OO_INTS(2));
}

/* Returns which sequences have a step at all, as [batch, 1]. The padding is cleared, so that a NaN
 * in it cannot reach a gradient. */
static oo_value *apply_lengths(oo_builder *b, layer *l, oo_value *lengths)
{
    oo_value *column = oo_build_unsqueeze(b, lengths, OO_INTS(1));
    oo_value *steps = oo_build_cast_like(b, step_numbers(b, l->x), lengths);
    l->live = OO_EMIT(b, Less, steps, column);
    if (l->is_quantized && oo_result(l->node, 0))
        l->was_live = OO_EMIT(b, Not, OO_EMIT(b, Greater, steps, column));
    oo_value *read =
        l->is_quantized ? OO_EMIT(b, Less, steps, OO_EMIT(b, ReduceMax, lengths)) : l->live;
    oo_value *cleared = or_zero(b, read, l->x);
    oo_assume_shape(cleared, l->x);
    l->x = cleared;
    return OO_EMIT(b, Greater, column, oo_build_scalar_like(b, 0, lengths));
}

static oo_value *join_directions(oo_builder *b, const layer *l, oo_value **const *scans, int output,
                                 int64_t axis, oo_value *keep)
{
    oo_value *parts[2];
    for (int i = 0; i < l->directions; i++)
        parts[i] = oo_build_unsqueeze(b, or_zero(b, keep, scans[i][output]), OO_INTS(axis));
    return oo_build_concat(b, axis, parts, l->directions);
}

static bool decompose_recurrent(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const char *direction = oo_get_string(node, "direction", "forward");
    bool reverse = oo_same_text(direction, "reverse");
    oo_op kind = node->op ? node->op : OO_OP_LSTM;
    layer l = {
        .node = node,
        .kind = kind,
        .is_quantized = !node->op,
        .directions = oo_same_text(direction, "bidirectional") ? 2 : 1,
        .states = kind == OO_OP_LSTM ? 2 : 1,
        .activation_count = kind == OO_OP_LSTM ? 3 : 1 + (kind == OO_OP_GRU),
        .batch_first = oo_get_int(node, "layout", 0) != 0,
    };
    if ((l.directions == 1 && !reverse && !oo_same_text(direction, "forward")) ||
        !oo_read_activations(node, l.activation_count, l.directions, l.activations)) {
        rewrite->why_not = "its direction, or one of its activations, is unknown";
        return false;
    }
    for (int i = 0; i < INPUT_COUNT; i++) {
        l.inputs[i] = oo_input(node, i);
        if (l.inputs[i] && i < OO_COUNT(input_ranks))
            l.inputs[i] = oo_build_ranked(b, l.inputs[i], input_ranks[i]);
    }
    l.x = l.inputs[INPUT_X];
    if (l.batch_first)
        l.x = oo_build_transpose(b, l.x, OO_INTS(1, 0, 2));
    oo_value *lengths = l.inputs[INPUT_LENGTHS];
    oo_value *started = lengths ? apply_lengths(b, &l, lengths) : NULL;

    oo_value **scans[2];
    for (int i = 0; i < l.directions; i++)
        scans[i] = build_direction(b, &l, i, reverse || i == 1);
    if (oo_result(node, 0)) {
        oo_value *y = join_directions(b, &l, scans, l.states, 1, NULL);
        rewrite->results[0] = l.batch_first ? oo_build_transpose(b, y, OO_INTS(2, 0, 1, 3)) : y;
    }
    /* The standard leaves open what an empty sequence ends in. Here that is zeros. */
    for (int i = 0; i < l.states; i++)
        if (oo_result(node, i + 1))
            rewrite->results[i + 1] = join_directions(b, &l, scans, i, l.batch_first, started);
    return true;
}

const oo_rule oo_rules_recurrent[] = {
    {.name = "LSTM", .group = "decompose", .root = OO_OP_LSTM, .rewrite = decompose_recurrent},
    {.name = "GRU", .group = "decompose", .root = OO_OP_GRU, .rewrite = decompose_recurrent},
    {.name = "RNN", .group = "decompose", .root = OO_OP_RNN, .rewrite = decompose_recurrent},
    {.name = "DynamicQuantizeLSTM",
     .group = "decompose",
     .domain = "com.microsoft",
     .op_type = "DynamicQuantizeLSTM",
     .rewrite = decompose_recurrent},
    {0},
};
