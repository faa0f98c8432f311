/* An LSTM that an exporter unrolled into one cell for each step, as one node again.
 *
 *   steps = Split(X * W + wb)                  one piece for each step
 *   i, f, g, o = Split(h * R + rb + steps[t])  in any order
 *   c = Sigmoid(f) * c + Sigmoid(i) * Tanh(g)
 *   h = Sigmoid(o) * Tanh(c)
 */
#include <string.h>

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"
#include "patterns/rule.h"

/* In the order of the operator's weights. */
enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    CELL_GATE,
    GATES
};

enum {
    LARGEST_COMPARED = 1 << 16
};

/* x * weights + bias, of constants. */
typedef struct {
    oo_value *x, *weights, *bias;
} projection;

typedef struct {
    oo_value *h, *c, *c_before;
    oo_value *step;  /* its piece of the projected input */
    oo_value *state; /* the projected h of the step before */
    int order[GATES];
} cell;

typedef struct {
    cell first, last;
    projection input, recurrence;
    oo_value *h_before; /* NULL for zeros */
    oo_node *all;       /* the Concat of each step's h, if there is one */
    int length;
    bool reverse;
    bool flipped; /* the projected input was reversed before it was split */
} layer;

/* The producer, if it is that operator and nothing else reads its result. */
static oo_node *only_from(const oo_value *value, oo_op op)
{
    return value && value->use_count == 1 && !value->pinned ? oo_produced_by(value, op) : NULL;
}

/* The piece of a Split that this activation is applied to; or NULL. */
static const oo_value *gate(const oo_value *value, oo_op activation)
{
    const oo_node *node = only_from(value, activation);
    return node && only_from(oo_input(node, 0), OO_OP_Split) ? oo_input(node, 0) : NULL;
}

/* Sigmoid(piece) * other, in either order. */
static const oo_value *gated(const oo_node *product, oo_value **other)
{
    for (int i = 0; product && i < 2; i++) {
        *other = oo_input(product, 1 - i);
        if (gate(oo_input(product, i), OO_OP_Sigmoid))
            return gate(oo_input(product, i), OO_OP_Sigmoid);
    }
    return NULL;
}

static bool splits_along(const oo_node *split, int axis)
{
    int64_t given = oo_get_int(split, "axis", 0);
    return oo_rank(oo_input(split, 0)) == 3 && oo_normalize_axis(&given, 3) && given == axis;
}

static bool read_gate_input(const oo_value *const *gates, cell *c)
{
    const oo_node *split = gates[0]->producer;
    for (int i = 0; i < GATES; i++) {
        if (gates[i]->producer != split || !oo_same_shape(gates[i], c->h))
            return false;
        c->order[i] = gates[i]->index;
    }
    const oo_node *sum = only_from(oo_input(split, 0), OO_OP_Add);
    if (split->output_count != GATES || !splits_along(split, 2) || !sum)
        return false;
    int side = only_from(oo_input(sum, 0), OO_OP_Split) ? 0 : 1;
    c->step = oo_input(sum, side);
    c->state = oo_input(sum, 1 - side);
    return only_from(c->step, OO_OP_Split) && oo_same_shape(c->step, sum->outputs[0]) &&
           oo_static_dim(c->step, 0) == 1;
}

static bool read_cell(oo_value *h, cell *c)
{
    const oo_value *gates[GATES] = {0};
    oo_value *squashed = NULL;
    gates[OUTPUT_GATE] = gated(oo_produced_by(h, OO_OP_Mul), &squashed);
    if (!gates[OUTPUT_GATE] || !only_from(squashed, OO_OP_Tanh))
        return false;
    *c = (cell){.h = h, .c = oo_input(squashed->producer, 0)};
    const oo_node *sum = oo_produced_by(c->c, OO_OP_Add);
    for (int side = 0; sum && side < 2; side++) {
        oo_value *candidate = NULL;
        gates[INPUT_GATE] = gated(only_from(oo_input(sum, side), OO_OP_Mul), &candidate);
        gates[CELL_GATE] = gate(candidate, OO_OP_Tanh);
        gates[FORGET_GATE] = gated(only_from(oo_input(sum, 1 - side), OO_OP_Mul), &c->c_before);
        if (gates[INPUT_GATE] && gates[CELL_GATE] && gates[FORGET_GATE])
            return oo_same_shape(c->c_before, h) && read_gate_input(gates, c);
    }
    return false;
}

static bool read_projection(const oo_value *value, projection *p)
{
    const oo_node *sum = only_from(value, OO_OP_Add);
    int side = sum && only_from(oo_input(sum, 0), OO_OP_MatMul) ? 0 : 1;
    const oo_node *product = only_from(sum ? oo_input(sum, side) : value, OO_OP_MatMul);
    if (!product)
        return false;
    *p = (projection){oo_input(product, 0), oo_input(product, 1),
                      sum ? oo_input(sum, 1 - side) : NULL};
    int64_t width = oo_static_dim(p->weights, 1);
    return oo_rank(p->x) == 3 && oo_constant(p->weights) && oo_rank(p->weights) == 2 &&
           width == oo_static_dim(value, 2) &&
           (!sum ||
            (oo_constant(p->bias) && oo_rank(p->bias) == 1 && oo_static_dim(p->bias, 0) == width));
}

/* Where the first h is a constant zero, folding has left only the bias of its projection. */
static bool is_bias_alone(oo_arena *arena, const oo_value *state, const oo_value *bias)
{
    const oo_tensor *rows = oo_constant(state);
    const oo_tensor *row = oo_constant(bias);
    oo_ctx *ctx = oo_arena_ctx(arena);
    if (!rows || !row || row->count < 1 || oo_static_dim(state, -1) != row->count ||
        rows->count > LARGEST_COMPARED || !oo_tensor_available(ctx, rows) ||
        !oo_tensor_available(ctx, row))
        return false;
    rows = oo_tensor_load(arena, rows);
    row = oo_tensor_load(arena, row);
    for (int64_t i = 0; i < rows->count; i++)
        if (oo_tensor_double(rows, i) != oo_tensor_double(row, i % row->count))
            return false;
    return true;
}

static int time_of(const layer *l, int step)
{
    return l->reverse ? l->length - 1 - step : step;
}

static int piece_of(const layer *l, int step)
{
    return l->reverse != l->flipped ? l->length - 1 - step : step;
}

static bool has_operand(const oo_node *node, int index, int64_t value)
{
    oo_ints list = {0};
    return oo_operand_ints(node, index, &list) && oo_ints_equal(list, OO_INTS(value));
}

static bool flips_steps(const oo_value *value)
{
    const oo_node *slice = only_from(value, OO_OP_Slice);
    return slice && has_operand(slice, 3, 0) && has_operand(slice, 4, -1) &&
           oo_same_shape(value, oo_input(slice, 0));
}

static oo_node *find_concat(const layer *l)
{
    for (const oo_use *use = l->last.h->uses; use; use = use->next) {
        oo_node *node = use->node;
        if (node && node->op == OO_OP_Concat && node->input_count == l->length &&
            splits_along(node, 0) && use - node->inputs == time_of(l, l->length - 1) &&
            oo_input(node, time_of(l, 0)) != l->last.h)
            return node;
    }
    return NULL;
}

/* Only the next cell reads its results, and the Concat. */
static bool is_inner_cell(const layer *l, const cell *c, const cell *next, int step)
{
    return c->c == next->c_before && c->c->use_count == 2 && !c->c->pinned &&
           c->h->use_count == (l->all ? 2 : 1) && !c->h->pinned &&
           (!l->all || oo_input(l->all, time_of(l, step)) == c->h) &&
           c->step == l->last.step->producer->outputs[piece_of(l, step)] &&
           memcmp(c->order, next->order, sizeof c->order) == 0;
}

static bool read_state(const layer *l, const cell *c, oo_value **h_before)
{
    projection p;
    if (!read_projection(c->state, &p) || p.weights != l->recurrence.weights ||
        p.bias != l->recurrence.bias || !oo_same_shape(p.x, c->h))
        return false;
    *h_before = p.x;
    return true;
}

static bool read_layer(oo_arena *arena, oo_value *h, layer *l)
{
    if (!read_cell(h, &l->last) || oo_static_dim(h, 2) < 1)
        return false;
    const oo_node *steps = l->last.step->producer;
    l->length = steps->output_count;
    const oo_value *projected = oo_input(steps, 0);
    l->flipped = flips_steps(projected);
    l->reverse = (l->last.step->index == 0) != l->flipped;
    if (l->length < 2 || l->last.step->index != piece_of(l, l->length - 1) ||
        l->last.c->graph != h->graph || !splits_along(steps, 0) ||
        !read_projection(l->flipped ? oo_input(projected->producer, 0) : projected, &l->input) ||
        !read_projection(l->last.state, &l->recurrence) || !l->input.bias != !l->recurrence.bias)
        return false;
    l->all = find_concat(l);
    l->first = l->last;
    for (int step = l->length - 2; step >= 0; step--) {
        cell next = l->first;
        if (!read_state(l, &next, &h) || !read_cell(h, &l->first) ||
            !is_inner_cell(l, &l->first, &next, step))
            return false;
    }
    return read_state(l, &l->first, &l->h_before) ||
           is_bias_alone(arena, l->first.state, l->recurrence.bias);
}

/* [1, 4 * hidden, ...] with the gates in the operator's order; folding computes it. */
static oo_value *build_weights(oo_builder *b, const layer *l, oo_value *weights)
{
    int64_t hidden = oo_static_dim(l->last.h, 2);
    oo_value *rows = oo_rank(weights) == 2 ? OO_EMIT(b, Transpose, weights) : weights;
    oo_value *gates[GATES];
    for (int i = 0; i < GATES; i++) {
        int64_t start = l->last.order[i] * hidden;
        gates[i] = oo_build_slice(b, rows, 0, start, start + hidden);
    }
    return oo_build_unsqueeze(b, oo_build_concat(b, 0, gates, GATES), OO_INTS(0));
}

/* The cells take an empty batch. For a target whose LSTM does not, such a batch gets one row for
 * the time being. Both fields are NULL where that is not needed. */
typedef struct {
    oo_value *size, *pads;
} batch_guard;

static batch_guard guard_batch(oo_builder *b, oo_value *x)
{
    if (!oo_target_has(b->ctx, OO_QUIRK_lstm_aborts_on_empty_batch) || oo_is_never_empty(x))
        return (batch_guard){0};
    oo_value *size = oo_build_dims(b, x, OO_INTS(1)), *one = oo_build_ints(b, OO_INTS(1));
    oo_value *parts[] = {oo_build_ints(b, OO_INTS(0, 0, 0, 0)),
                         OO_EMIT(b, Div, one, OO_EMIT(b, Add, size, one)),
                         oo_build_ints(b, OO_INTS(0))};
    return (batch_guard){size, oo_build_concat(b, 0, parts, OO_COUNT(parts))};
}

static oo_value *padded(oo_builder *b, batch_guard guard, oo_value *x)
{
    return guard.pads && x ? OO_EMIT(b, Pad, x, guard.pads) : x;
}

static oo_value *unpadded(oo_builder *b, batch_guard guard, oo_value *y)
{
    return guard.size ? OO_EMIT(b, Slice, y, oo_build_ints(b, OO_INTS(0)), guard.size,
                                oo_build_ints(b, OO_INTS(1)))
                      : y;
}

static oo_node *build_layer(oo_builder *b, const layer *l, batch_guard guard)
{
    oo_value *w = build_weights(b, l, l->input.weights);
    oo_value *r = build_weights(b, l, l->recurrence.weights);
    oo_value *bias = NULL;
    if (l->input.bias)
        bias = OO_EMIT_WITH(b, Concat, OO_ATTRS(oo_attr_int("axis", 1)),
                            build_weights(b, l, l->input.bias),
                            build_weights(b, l, l->recurrence.bias));
    oo_value *inputs[] = {
        padded(b, guard, l->input.x),       w, r, bias, NULL, padded(b, guard, l->h_before),
        padded(b, guard, l->first.c_before)};
    return oo_build_node(b, OO_OP_LSTM,
                         OO_ATTRS(oo_attr_string("direction", l->reverse ? "reverse" : "forward"),
                                  oo_attr_int("hidden_size", oo_static_dim(l->last.h, 2))),
                         inputs, OO_COUNT(inputs), 3);
}

/* The root is the last h. The last c and the Concat have other roots, so they are replaced here. */
static bool unrolled_lstm(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    layer l = {0};
    if (!read_layer(b->scratch, rewrite->node->outputs[0], &l) ||
        !oo_target_supports(b->ctx, OO_OP_LSTM, oo_dtype_of(l.last.h), oo_builder_opset(b)))
        return false;
    b->before = l.last.c->producer;
    batch_guard guard = guard_batch(b, l.input.x);
    oo_node *lstm = build_layer(b, &l, guard);
    oo_value *all =
        l.all ? unpadded(b, guard, oo_build_squeeze(b, lstm->outputs[0], OO_INTS(1))) : NULL;
    oo_value *h = unpadded(b, guard, lstm->outputs[1]), *c = unpadded(b, guard, lstm->outputs[2]);
    b->before = rewrite->node;
    if (b->failure)
        return false;
    if (l.all) {
        oo_replace_value(l.all->outputs[0], all);
        oo_node_remove(l.all);
    }
    oo_replace_node(l.last.c->producer, &c, 1);
    rewrite->results[0] = h;
    return true;
}

const oo_rule oo_rules_fuse_lstm[] = {
    {"unrolled_lstm", "fuse", OO_OP_Mul, OO_RULE_ROUNDING, .rewrite = unrolled_lstm},
    {0},
};
