/* The update lies in a branch of an If. A run that takes it pays nothing for the choice, where a
 * Where on each piece of state would double its work; the other branch copies bits. */
#include "passes/training/optimizer_step.h"

#include "base/strings.h"
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "passes/training/batch_statistics.h"
#include "passes/training/graph_ports.h"

#include <inttypes.h>
#include <math.h>

/* The least number that float16 rounds to infinity. A runtime that computes float16 in float may
 * hand on a larger one without rounding it. */
static const double FLOAT16_OVERFLOW = 65520;

static void set_note(oo_value *input, const char *key, const char *text)
{
    input->input->notes = oo_notes_with(oo_graph_ctx(input->graph), input->input->notes, key, text);
}

static oo_value *optional(oo_value *state)
{
    set_note(state, OO_OPTIONAL_STATE_KEY, "1");
    return state;
}

static oo_value *add_counter(oo_optimizer *o, const char *name)
{
    return optional(oo_add_scalar_input(&o->state, name, OO_INT64, 0, OO_ROLE_OPTIMIZER_STATE));
}

static oo_value *is_below(oo_builder *b, oo_value *x, double limit)
{
    return OO_EMIT(b, Less, x, oo_build_scalar_like(b, limit, x));
}

static oo_value *next_count(oo_builder *b, oo_value *counter)
{
    return OO_EMIT(b, Add, counter, oo_build_int(b, 1));
}

static oo_value *unchanged(oo_builder *b, const oo_state_change *change)
{
    return change->parameter ? oo_build_expand_like(b, change->target, change->parameter)
                             : change->target;
}

/* Ends an If whose first branch has made the changes. In the second, the first few of them have the
 * values `otherwise`, and the rest change nothing. */
static void choose_changes(oo_choice *choice, oo_value *condition, oo_step_state *state,
                           oo_values otherwise)
{
    for (int i = 0; i < state->changes.count; i++) {
        const oo_state_change *change = &state->changes.items[i];
        oo_build_output(&choice->yes, change->value);
        oo_build_output(&choice->no,
                        i < otherwise.count ? otherwise.items[i] : unchanged(&choice->no, change));
    }
    oo_node *node = oo_if_end(choice, condition);
    for (int i = 0; i < state->changes.count; i++)
        state->changes.items[i].value = oo_result(node, i);
}

/* Accumulating. */

/* Each gradient is divided first, so that a sum of finite ones is finite. */
static oo_value *add_share(oo_builder *b, oo_value *sum, oo_value *gradient, int64_t runs)
{
    oo_value *share = OO_EMIT(b, Div, gradient, oo_build_scalar_like(b, (double)runs, gradient));
    return OO_EMIT(b, Add, sum, share);
}

static void accumulate_or_update(oo_builder *b, oo_optimizer *o)
{
    int64_t runs = o->settings->accumulate;
    oo_value *counter = add_counter(o, "accumulated_steps");
    oo_value *count = next_count(b, counter);
    oo_value *waits = is_below(b, oo_build_cast(b, count, OO_DOUBLE), (double)runs);
    oo_choice due = oo_if_begin(b);
    oo_values otherwise = {0};
    /* As a constant, a runtime would fold it into a stored tensor of zeros for each parameter. */
    oo_value *zero = oo_build_cast(&due.yes, waits, OO_INT64);
    oo_change_state(&o->state, counter, zero, NULL);
    OO_PUSH(b->scratch, &otherwise, count);
    for (int i = 0; i < o->trained.count; i++) {
        oo_value *parameter = o->trained.items[i].parameter;
        oo_value *gradient = o->trained.items[i].gradient;
        oo_value *sum = optional(oo_add_parameter_state(&o->state, parameter, "accumulated_grad",
                                                        oo_dtype_of(gradient)));
        oo_value *emptied =
            oo_build_expand_like(&due.yes, oo_build_cast_like(&due.yes, zero, sum), parameter);
        oo_change_state(&o->state, sum, emptied, parameter);
        OO_PUSH(b->scratch, &otherwise, add_share(&due.no, sum, gradient, runs));
        o->trained.items[i].gradient = add_share(&due.yes, sum, gradient, runs);
    }
    o->squared_norm = NULL; /* it was that of one run */
    oo_build_updates(&due.yes, o);
    choose_changes(&due, OO_EMIT(b, Not, waits), &o->state, otherwise);
}

static void take_gradients(oo_builder *b, oo_optimizer *o)
{
    if (o->settings->accumulate > 1)
        accumulate_or_update(b, o);
    else
        oo_build_updates(b, o);
}

/* Skipping. */

static double overflow_of(const oo_trained_parameter *trained)
{
    return oo_dtype_of(trained->parameter) == OO_FLOAT16 ? FLOAT16_OVERFLOW : INFINITY;
}

/* A comparison with NaN is false. Unlike IsInf and IsNaN, it is in every opset. */
static oo_value *every_element_is_finite(oo_builder *b, const oo_optimizer *o)
{
    oo_values counts = {0};
    for (int i = 0; i < o->trained.count; i++) {
        const oo_trained_parameter *trained = &o->trained.items[i];
        oo_value *finite = is_below(b, OO_EMIT(b, Abs, trained->gradient), overflow_of(trained));
        oo_value *count = oo_build_cast(b, OO_EMIT(b, Not, finite), OO_FLOAT);
        if (oo_rank(count) != 0)
            count = OO_EMIT_WITH(b, ReduceSum, OO_ATTRS(oo_attr_int("keepdims", 0)), count);
        OO_PUSH(b->scratch, &counts, count);
    }
    return is_below(b, oo_build_value(b, OO_OP_Sum, OO_NO_ATTRS, counts.items, counts.count), 1);
}

/* The norm settles it on an ordinary run. Only one that is out of range leaves it open. */
static oo_value *gradients_are_finite(oo_builder *b, oo_optimizer *o)
{
    double limit = INFINITY;
    for (int i = 0; i < o->trained.count; i++)
        if (overflow_of(&o->trained.items[i]) < limit)
            limit = overflow_of(&o->trained.items[i]);
    oo_build_squared_norm(b, o);
    oo_value *in_range = is_below(b, o->squared_norm, limit * limit);
    oo_choice settled = oo_if_begin(b);
    oo_build_output(&settled.yes, in_range);
    oo_build_output(&settled.no, every_element_is_finite(&settled.no, o));
    return oo_result(oo_if_end(&settled, in_range), 0);
}

static void change_buffers(oo_builder *b, oo_step_state *state)
{
    oo_map outputs = oo_mutated_names(b->scratch, b->graph);
    for (int i = 0; i < b->graph->inputs.count; i++) {
        oo_value *buffer = b->graph->inputs.items[i];
        const oo_output *output = oo_map_get_name(&outputs, buffer->name);
        if (!output || output->info.role != OO_ROLE_BUFFER_MUTATION || output->use.value == buffer)
            continue;
        oo_protect_statistic(b->scratch, output->use.value);
        oo_change_state(state, buffer, output->use.value, NULL);
    }
}

static void skip_or_take_gradients(oo_builder *b, oo_optimizer *o)
{
    oo_value *condition = gradients_are_finite(b, o);
    oo_choice finite = oo_if_begin(b);
    take_gradients(&finite.yes, o);
    change_buffers(b, &o->state);
    oo_values otherwise = {0};
    for (int i = 0; i < o->state.changes.count; i++)
        OO_PUSH(b->scratch, &otherwise, unchanged(&finite.no, &o->state.changes.items[i]));
    oo_value *skipped = add_counter(o, OO_SKIPPED_STEPS);
    oo_change_state(&o->state, skipped, skipped, NULL);
    OO_PUSH(b->scratch, &otherwise, next_count(&finite.no, skipped));
    choose_changes(&finite, condition, &o->state, otherwise);
}

/* The interface. */

/* The output keeps its name, unless the old value is an input or another output too. */
static void redirect_output(oo_step_state *state, oo_output *output, oo_value *value)
{
    oo_value *old = output->use.value;
    oo_redirect_use(&output->use, value);
    if (old->producer && !oo_is_graph_output(old) && !old->pinned) {
        value->name = old->name;
        old->name = NULL;
    } else {
        value->name =
            oo_claim_name(&state->taken, oo_format(state->arena, "%s.new", old->name), value);
    }
}

static void return_changes(oo_builder *b, oo_step_state *state)
{
    oo_map outputs = oo_mutated_names(b->scratch, b->graph);
    for (int i = 0; i < state->changes.count; i++) {
        const oo_state_change *change = &state->changes.items[i];
        const oo_info *input = change->target->input;
        oo_output *output = oo_map_get_name(&outputs, change->target->name);
        const oo_type *type = change->parameter
                                  ? oo_type_with_dtype(b->ctx, change->parameter->input->type,
                                                       oo_dtype_of(change->target))
                                  : input->type;
        if (output && output->info.role == OO_ROLE_BUFFER_MUTATION)
            redirect_output(state, output, change->value);
        else
            oo_add_update(b, &state->taken, change->target, change->value,
                          input->role == OO_ROLE_OPTIMIZER_STATE ? OO_ROLE_OPTIMIZER_STATE
                                                                 : OO_ROLE_PARAMETER_MUTATION,
                          type);
    }
}

static void add_rate(oo_optimizer *o, oo_ctx *ctx)
{
    oo_dtype widest = OO_FLOAT;
    for (int i = 0; i < o->trained.count; i++)
        if (oo_dtype_of(o->trained.items[i].parameter) == OO_DOUBLE)
            widest = OO_DOUBLE;
    o->lr = oo_add_scalar_input(&o->state, "lr", widest, o->settings->lr, OO_ROLE_USER_INPUT);
    if (o->settings->accumulate > 1)
        set_note(o->lr, OO_ACCUMULATE_KEY,
                 oo_format(ctx->arena, "%" PRId64, o->settings->accumulate));
}

void oo_build_step(oo_builder *b, const oo_optimizer_settings *settings,
                   oo_trained_parameters trained)
{
    b->share_nodes = true;
    oo_optimizer o = {.settings = settings,
                      .trained = trained,
                      .state = {.arena = b->scratch,
                                .graph = b->graph,
                                .taken = oo_collect_names(b->scratch, b->graph)}};
    add_rate(&o, b->ctx);
    /* Outside the branches, where a runtime that computes half precision in float drops the Cast.
     */
    bool branches = settings->skips_nonfinite || settings->accumulate > 1;
    for (int i = 0; branches && i < trained.count; i++) {
        oo_dtype dtype = oo_dtype_of(trained.items[i].parameter);
        trained.items[i].gradient =
            oo_build_cast(b, trained.items[i].gradient, dtype == OO_DOUBLE ? OO_DOUBLE : OO_FLOAT);
    }
    if (settings->skips_nonfinite)
        skip_or_take_gradients(b, &o);
    else
        take_gradients(b, &o);
    return_changes(b, &o.state);
}
