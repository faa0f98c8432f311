/* The gradients of Loop and Scan: another of the same kind, which runs from the last iteration to
 * the first. Its body computes the forward one again from saved inputs and differentiates it. It
 * carries the gradients of the carried values, and running sums for the captured ones. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/autodiff/cotangent.h"
#include "passes/autodiff/gradients/loop_history.h"
#include "passes/autodiff/gradients/loop_ports.h"
#include "passes/autodiff/gradients/loop_reads.h"
#include "passes/autodiff/quantized_levels.h"

/* Which way a tensor is cut into slices, or put together from them, by the backward node. */
typedef struct {
    int64_t axis;
    bool reversed;
} slicing;

/* A tensor from outside, of which the backward body sees one slice an iteration. */
typedef struct {
    oo_value *whole, *slice;
    slicing how;
} stream;

/* An output of the backward node. */
typedef struct {
    int operand; /* whose gradient it is; -1 for the stacks of a read */
    slicing how; /* if it is stacked */
} result;

typedef struct {
    oo_backward *step;
    oo_iteration it;
    oo_counted_loop loop; /* a Scan uses its body and its inputs too */
    oo_replay replay;
    oo_map watched;
    OO_VEC(int) outer; /* the operands that the body reads as they are, each value once */
    oo_value **inputs; /* what the copy has for each of the forward body's inputs */
    oo_reads reads;
    OO_VEC(stream) streams;
    OO_VEC(result) results;
    int states; /* how many of the results are carried */
} reversal;

static const slicing last_first = {0, true};

/* The forward node's slicing, the other way round. */
static slicing mirrored(const oo_node *node, const char *axes_name, const char *directions_name,
                        int index)
{
    oo_ints axes = oo_get_ints(node, axes_name);
    oo_ints directions = oo_get_ints(node, directions_name);
    return (slicing){index < axes.count ? axes.items[index] : 0,
                     index >= directions.count || directions.items[index] == 0};
}

static slicing input_slicing(const reversal *r, int input)
{
    return mirrored(r->step->node, "scan_input_axes", "scan_input_directions",
                    input - r->it.carried);
}

static bool is_carried_as(const reversal *r, int input, oo_carry carry)
{
    int index = input - r->it.first_input;
    return index >= 0 && index < r->it.carried && r->it.carry[index] == carry;
}

static bool is_scanned(const reversal *r, int input)
{
    return input >= r->it.first_input + r->it.carried && input < r->step->node->input_count;
}

/* Whether it is new. */
static bool watch(reversal *r, oo_value *value)
{
    void **slot = oo_map_pointer_slot(&r->watched, value);
    bool is_new = !*slot;
    *slot = value;
    oo_tape_watch(r->replay.tape, value);
    return is_new;
}

static void copy_body(reversal *r)
{
    const oo_backward *step = r->step;
    const oo_values *inputs = &r->it.body->inputs;
    r->inputs = OO_NEW_ARRAY(step->b->scratch, oo_value *, inputs->count);
    for (int i = 0; i < inputs->count; i++) {
        oo_value *input = inputs->items[i];
        if (is_carried_as(r, i, OO_CARRY_UNCHANGED)) {
            oo_clone_bind(&r->replay.cloner, input, step->operands[i]);
            continue;
        }
        /* A Scan's state keeps its shape by definition. */
        bool as_initial = !r->it.is_loop && !is_scanned(r, i) && oo_rank(step->operands[i]) >= 0;
        r->inputs[i] =
            oo_replay_stand_in(&r->replay, input, (as_initial ? step->operands[i] : input)->type);
    }
    oo_replay_copy(&r->replay);

    for (int i = 0; i < step->operand_count; i++) {
        if (i >= step->node->input_count || is_carried_as(r, i, OO_CARRY_UNCHANGED)) {
            if (step->wanted[i] && watch(r, step->operands[i]))
                OO_PUSH(step->b->scratch, &r->outer, i);
        } else if (is_carried_as(r, i, OO_CARRY_ACTIVE) || (is_scanned(r, i) && step->wanted[i])) {
            watch(r, r->inputs[i]);
        }
    }
    r->reads = oo_cut_reads(&r->replay, &r->watched);
    if (r->it.is_loop)
        oo_cut_nested_reads(&r->replay, &r->watched, r->inputs[0], &r->reads);
    for (int i = 0; i < r->replay.stand_ins.count; i++) {
        oo_stand_in stand_in = r->replay.stand_ins.items[i];
        oo_tape_stand_in(r->replay.tape, stand_in.value, stand_in.original);
    }
}

static const oo_type *type_of_gradient(const reversal *r, const oo_value *value)
{
    oo_ctx *ctx = r->step->b->ctx;
    return oo_gradient_type(ctx, oo_straight_through_type(ctx, value->type));
}

static void seed_carried(reversal *r, int index)
{
    oo_builder *outer = r->step->b;
    oo_builder *b = &r->loop.body;
    const oo_value *input = r->inputs[r->it.first_input + index];
    oo_value *output = oo_replay_output(&r->replay, r->it.first_output + index);
    oo_value *last = r->step->incoming[index];
    if (!last) {
        oo_value *final = r->step->node->outputs[index];
        bool as_initial = !r->it.is_loop || oo_same_shape(final, input);
        last = oo_build_zero_gradient(
            outer, as_initial ? r->step->operands[r->it.first_input + index] : final);
    }
    const oo_type *type = type_of_gradient(r, r->it.is_loop && output->type ? output : input);
    if (oo_is_optional(input) && !oo_is_optional(output))
        type = oo_container_type(b->ctx, OO_TYPE_OPTIONAL, type);
    oo_value *arriving = oo_loop_carry(&r->loop, oo_build_gradient_like(outer, last, input), type);
    oo_tape_seed(r->replay.tape, output, oo_build_gradient_like(b, arriving, output));
}

static void seed_outputs(reversal *r)
{
    const oo_backward *step = r->step;
    for (int i = 0; i < r->it.carried; i++)
        if (r->it.carry[i] == OO_CARRY_ACTIVE)
            seed_carried(r, i);
    for (int i = r->it.carried; i < step->output_count; i++) {
        if (!step->incoming[i])
            continue;
        oo_value *output = oo_replay_output(&r->replay, r->it.first_output + i);
        stream arriving = {
            step->incoming[i], oo_replay_blank(&r->replay, type_of_gradient(r, output)),
            mirrored(step->node, "scan_output_axes", "scan_output_directions", i - r->it.carried)};
        OO_PUSH(step->b->scratch, &r->streams, arriving);
        oo_tape_seed(r->replay.tape, output, arriving.slice);
    }
}

static void add_result(reversal *r, oo_value *value, int operand, slicing how)
{
    oo_build_output(&r->loop.body, value);
    OO_PUSH(r->step->b->scratch, &r->results, (result){operand, how});
}

static void return_carried(reversal *r, int input)
{
    oo_value *value = r->inputs[input];
    oo_value *gradient = oo_tape_gradient(r->replay.tape, value);
    if (!gradient)
        gradient = oo_build_zero_gradient(&r->loop.body, value);
    add_result(r, oo_add_item_reads(&r->replay, r->reads, value, gradient), input, last_first);
}

static void return_running_sum(reversal *r, int operand)
{
    oo_value *value = r->step->operands[operand];
    oo_value *gradient = oo_tape_gradient(r->replay.tape, value);
    if (!gradient && !oo_is_sequence(value))
        return;
    oo_value *sum = oo_loop_carry(&r->loop, oo_build_zero_gradient(r->step->b, value),
                                  type_of_gradient(r, value));
    if (gradient)
        sum = oo_build_gradient_sum(&r->loop.body, sum, gradient);
    sum = oo_add_item_reads(&r->replay, r->reads, value, sum);
    oo_assume_shape(sum, value);
    add_result(r, sum, operand, last_first);
}

static void return_gradients(reversal *r)
{
    for (int i = 0; i < r->it.body->inputs.count; i++)
        if (is_carried_as(r, i, OO_CARRY_ACTIVE))
            return_carried(r, i);
    for (int i = 0; i < r->outer.count; i++)
        return_running_sum(r, r->outer.items[i]);
    r->states = r->results.count;
    for (int i = 0; i < r->it.body->inputs.count; i++)
        if (is_scanned(r, i) && oo_tape_gradient(r->replay.tape, r->inputs[i]))
            add_result(r, oo_tape_gradient(r->replay.tape, r->inputs[i]), i, input_slicing(r, i));
    for (int i = 0; i < r->reads.count; i++) {
        oo_read *read = &r->reads.items[i];
        oo_value *row = oo_tape_gradient(r->replay.tape, read->result);
        read->stacks = row && read->node->op == OO_OP_Gather ? r->results.count : -1;
        if (read->stacks < 0)
            continue;
        add_result(r, oo_input(read->node, 1), -1, (slicing){0});
        add_result(r, row, -1, (slicing){0});
    }
    oo_restore_reads(r->reads);
}

static void define(oo_value *stand_in, oo_value *value)
{
    OO_FOR_EACH_USE (use, stand_in)
        oo_redirect_use(use, value);
}

static bool only_shape_is_used(const oo_value *value)
{
    OO_FOR_EACH_USE (use, value)
        if (!use->node || !oo_ignores_elements(use->node, (int)(use - use->node->inputs)))
            return false;
    return true;
}

/* A carried value need not be saved for a shape that the initial one has too. */
static void borrow_shapes(reversal *r)
{
    for (int i = r->it.first_input; i < r->it.first_input + r->it.carried; i++)
        if (r->inputs[i] && oo_same_shape(r->inputs[i], r->step->operands[i]) &&
            only_shape_is_used(r->inputs[i]))
            define(r->inputs[i], r->step->operands[i]);
}

/* Leaves out a list of zeros, which is the default. */
static void add_list(oo_attr *attrs, int *count, const char *name, const int64_t *items, int length)
{
    for (int i = 0; i < length; i++) {
        if (items[i]) {
            attrs[(*count)++] = oo_attr_ints(name, (oo_ints){items, length});
            return;
        }
    }
}

static oo_node *build_scan(reversal *r)
{
    oo_builder *outer = r->step->b;
    int ins = r->streams.count;
    int outs = r->results.count - r->states;
    int64_t *axes = OO_NEW_ARRAY(outer->scratch, int64_t, ins + outs);
    int64_t *directions = OO_NEW_ARRAY(outer->scratch, int64_t, ins + outs);
    for (int i = 0; i < ins + outs; i++) {
        slicing how = i < ins ? r->streams.items[i].how : r->results.items[r->states + i - ins].how;
        axes[i] = how.axis;
        directions[i] = how.reversed;
    }
    for (int i = 0; i < ins; i++) {
        oo_make_input(r->streams.items[i].slice, r->streams.items[i].slice->type);
        OO_PUSH(outer->scratch, &r->loop.inputs, r->streams.items[i].whole);
    }
    oo_attr attrs[6] = {oo_attr_graph("body", r->loop.body.graph),
                        oo_attr_int("num_scan_inputs", ins)};
    int count = 2;
    add_list(attrs, &count, "scan_input_axes", axes, ins);
    add_list(attrs, &count, "scan_input_directions", directions, ins);
    add_list(attrs, &count, "scan_output_axes", axes + ins, outs);
    add_list(attrs, &count, "scan_output_directions", directions + ins, outs);
    oo_close_subgraph(outer, &r->loop.body);
    return oo_build_node(outer, OO_OP_Scan, (oo_attrs){attrs, count}, r->loop.inputs.items,
                         r->loop.inputs.count, r->results.count);
}

static oo_node *finish_scan(reversal *r, oo_builder *forward)
{
    oo_arena *arena = forward->scratch;
    for (int i = r->it.carried; i < r->step->node->input_count; i++)
        if (r->inputs[i]->uses || !r->streams.count) /* it takes one to give the length */
            OO_PUSH(arena, &r->streams,
                    (stream){r->step->operands[i], r->inputs[i], input_slicing(r, i)});
    oo_map streamed = {.arena = arena};
    for (int i = 0; i < r->streams.count; i++)
        *oo_map_pointer_slot(&streamed, r->streams.items[i].slice) = r;
    for (int i = 0; i < r->replay.stand_ins.count; i++) {
        oo_stand_in missing = r->replay.stand_ins.items[i];
        if (missing.value->uses && !oo_map_get_pointer(&streamed, missing.value))
            OO_PUSH(
                arena, &r->streams,
                (stream){oo_save_stacked(forward, missing.original), missing.value, last_first});
    }
    oo_close_subgraph(r->step->b, forward);
    oo_infer_node(r->step->node);
    return build_scan(r);
}

/* Makes the forward Loop save what is missing, and has the backward body begin by reading it. */
static oo_node *finish_loop(reversal *r, oo_builder *forward)
{
    oo_builder *outer = r->step->b;
    oo_node *node = r->step->node;
    oo_value *counter = r->it.body->inputs.items[0];
    oo_value *numbers = oo_runs_to_count(node) ? NULL : oo_save_stacked(forward, counter);
    const oo_stand_in *missing = r->replay.stand_ins.items;
    const oo_history **saved =
        OO_NEW_ARRAY(outer->scratch, const oo_history *, r->replay.stand_ins.count);
    for (int i = 0; i < r->replay.stand_ins.count; i++)
        if (missing[i].value->uses && missing[i].original != counter)
            saved[i] = oo_save_history(forward, missing[i].original);
    oo_close_subgraph(outer, forward);
    oo_infer_node(node);

    oo_value *trips =
        numbers ? OO_EMIT(outer, Size, numbers)
                : oo_build_reshape(outer, oo_input(node, 0), oo_build_ints(outer, (oo_ints){0}));
    oo_graph *body = r->loop.body.graph;
    oo_builder front = oo_builder_new(outer->scratch, body, body->first);
    front.notes = outer->notes;
    oo_value *last = OO_EMIT(outer, Sub, trips, oo_build_int(outer, 1));
    oo_value *iteration = OO_EMIT(&front, Sub, last, r->loop.index);
    define(r->inputs[0],
           oo_rank(counter) > 0 ? oo_build_unsqueeze(&front, iteration, OO_INTS(0)) : iteration);
    for (int i = 0; i < r->replay.stand_ins.count; i++)
        if (saved[i])
            define(missing[i].value, oo_read_history(&front, saved[i], iteration));
    for (int i = 0; i < r->streams.count; i++)
        define(r->streams.items[i].slice,
               OO_EMIT(&front, Gather, r->streams.items[i].whole, iteration));
    oo_close_subgraph(outer, &front);
    return oo_loop_end(&r->loop, trips);
}

static void add_outgoing(oo_backward *step, int operand, oo_value *gradient)
{
    oo_value **sum = &step->outgoing[operand];
    if (!step->wanted[operand])
        return;
    gradient = oo_build_gradient_like(step->b, gradient, step->operands[operand]);
    oo_assume_shape(gradient, step->operands[operand]);
    *sum = *sum ? oo_build_gradient_sum(step->b, *sum, gradient) : gradient;
}

static void hand_out(reversal *r, const oo_node *backward)
{
    oo_backward *step = r->step;
    for (int i = 0; i < r->results.count; i++)
        if (r->results.items[i].operand >= 0)
            add_outgoing(step, r->results.items[i].operand, backward->outputs[i]);
    double count = 0;
    oo_value *trips = r->it.is_loop ? oo_input(backward, 0) : NULL;
    if (oo_constant_number(trips, &count) && count > 0)
        trips = NULL;
    for (int i = 0; i < r->reads.count; i++) {
        const oo_read *read = &r->reads.items[i];
        for (int k = 0; read->stacks >= 0 && k < r->outer.count; k++)
            if (step->operands[r->outer.items[k]] == oo_input(read->node, 0))
                add_outgoing(step, r->outer.items[k],
                             oo_scatter_rows(step, read->node, backward->outputs[read->stacks],
                                             backward->outputs[read->stacks + 1], trips));
    }
}

static bool differentiate_iteration(oo_backward *step)
{
    oo_builder *outer = step->b;
    reversal r = {.step = step, .watched = {.arena = outer->scratch}};
    if (!oo_analyse_iteration(step, &r.it))
        return false;
    r.loop = r.it.is_loop
                 ? oo_loop_begin(outer, "backward")
                 : (oo_counted_loop){.outer = outer, .body = oo_build_subgraph(outer, "backward")};
    r.replay = oo_replay_new(step, r.it.body, &r.loop.body);
    copy_body(&r);
    seed_outputs(&r);
    oo_tape_run(r.replay.tape);
    return_gradients(&r);
    if (!oo_replay_prune(&r.replay))
        return false;
    for (int i = 0; i < r.it.carried; i++)
        if (r.it.carry[i] == OO_CARRY_UNCHANGED && step->incoming[i])
            add_outgoing(step, r.it.first_input + i, step->incoming[i]);
    if (!r.results.count)
        return true;
    borrow_shapes(&r);
    oo_builder forward = oo_builder_new(outer->scratch, r.it.body, NULL);
    hand_out(&r, r.it.is_loop ? finish_loop(&r, &forward) : finish_scan(&r, &forward));
    return true;
}

const oo_rule oo_rules_loop_gradients[] = {
    {.name = "Loop", .group = "grad", .root = OO_OP_Loop, .differentiate = differentiate_iteration},
    {.name = "Scan", .group = "grad", .root = OO_OP_Scan, .differentiate = differentiate_iteration},
    {0},
};
