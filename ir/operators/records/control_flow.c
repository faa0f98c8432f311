/* Operators with subgraphs. Their rules set the subgraph's inputs, infer it, and let out only
 * what holds whichever path is taken. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"

enum {
    MAX_ROUNDS = 4,
    /* Each level multiplies the work by the rounds, so deeper loops assume nothing at all. */
    MAX_SEARCH_DEPTH = 3,
    MAX_FOLLOWED_TRIPS = 16,
};

static const oo_value *graph_output(const oo_graph *graph, int index)
{
    return index < graph->outputs.count ? graph->outputs.items[index]->use.value : NULL;
}

static const oo_type *escaping_type(oo_ctx *ctx, const oo_graph *graph, int index)
{
    const oo_value *value = graph_output(graph, index);
    return value ? oo_type_outside(ctx, value->type, graph) : NULL;
}

static void bind(oo_graph *body, int index, const oo_type *type)
{
    if (index >= body->inputs.count)
        return;
    oo_value *input = body->inputs.items[index];
    oo_record_only_type(input, type ? type : oo_declared_type(input, OO_TRUST_RANK));
}

static void merge_branches(oo_site *site, int output, const oo_graph *yes, const oo_graph *no)
{
    oo_ctx *ctx = site->ctx;
    const oo_type *first = escaping_type(ctx, yes, output),
                  *second = escaping_type(ctx, no, output);
    oo_yield_type(site, output, oo_common_type(ctx, first, second));
    const oo_value *a = graph_output(yes, output), *b = graph_output(no, output);
    if (!a || !b || !a->contents || !b->contents || !oo_same_shape(a, b))
        return;
    /* What both branches have cannot have been born in either. */
    oo_dims contents = oo_dims_unknown(oo_static_count(a));
    for (int i = 0; i < contents.count; i++)
        contents.at[i] = a->contents[i] == b->contents[i] ? a->contents[i] : NULL;
    oo_yield_contents(site, output, &contents);
}

static void branch(oo_site *site)
{
    oo_graph *yes = oo_get_graph(site->node, "then_branch");
    oo_graph *no = oo_get_graph(site->node, "else_branch");
    if (!yes || !no)
        return;
    oo_infer_graph(site->inference, yes);
    oo_infer_graph(site->inference, no);
    const oo_dim *condition = oo_operand_dim(site, 0);
    for (int i = 0; i < site->node->output_count; i++) {
        if (oo_dim_is_constant(condition, NULL))
            oo_yield_graph_output(site, i, oo_dim_is(condition, 0) ? no : yes, i);
        else
            merge_branches(site, i, yes, no);
    }
}

/* The values that a body hands from one iteration to the next, as its first outputs. */
typedef struct {
    oo_graph *body;
    int first_input, count;
    const oo_type **types; /* to begin with, those of the initial values */
    bool keeps_shapes;     /* a run fails unless the body does */
} loop_state;

static void infer_body(oo_site *site, const loop_state *state)
{
    for (int i = 0; i < state->count; i++)
        bind(state->body, state->first_input + i, state->types[i]);
    oo_infer_graph(site->inference, state->body);
}

/* False once the body gives back the types that it was given. */
static bool widen(oo_ctx *ctx, loop_state *state)
{
    bool changed = false;
    for (int i = 0; i < state->count; i++) {
        const oo_type *result = escaping_type(ctx, state->body, i);
        if (state->keeps_shapes && oo_type_identical(oo_declarable_type(ctx, state->types[i]),
                                                     oo_declarable_type(ctx, result)))
            continue;
        const oo_type *both = oo_common_type(ctx, state->types[i], result);
        changed |= !oo_type_identical(both, state->types[i]);
        state->types[i] = both;
    }
    return changed;
}

/* Supposes that the state keeps its shapes, and withdraws that wherever the body does not bear it
 * out. What is left holds in every iteration, by induction. */
static void find_invariant(oo_site *site, loop_state *state)
{
    bool settled = false;
    site->inference->loop_depth++;
    for (int round = 0;
         !settled && round < MAX_ROUNDS && site->inference->loop_depth <= MAX_SEARCH_DEPTH;
         round++) {
        infer_body(site, state);
        settled = !widen(site->ctx, state);
    }
    if (!settled) {
        for (int i = 0; i < state->count; i++)
            state->types[i] = oo_shapeless_type(site->ctx, state->types[i]);
        infer_body(site, state);
    }
    site->inference->loop_depth--;
}

static loop_state new_state(const oo_site *site, oo_graph *body, int first_input, int count)
{
    return (loop_state){body, first_input, count,
                        OO_NEW_ARRAY(site->scratch, const oo_type *, count), false};
}

/* `axis` counts in the result. */
static const oo_type *with_axis(oo_ctx *ctx, const oo_type *type, int64_t axis, const oo_dim *size)
{
    oo_dims item = oo_type_shape(type), shape = {0};
    if (item.count < 0 || !oo_normalize_axis(&axis, item.count + 1))
        return oo_shapeless_type(ctx, type);
    oo_dims_append(&shape, &item, 0, (int)axis);
    oo_dims_push(&shape, size);
    oo_dims_append(&shape, &item, (int)axis, item.count);
    return oo_tensor_type(ctx, type->dtype, shape.count, shape.at);
}

static const oo_type *without_axis(oo_ctx *ctx, const oo_type *type, int64_t axis)
{
    oo_dims whole = oo_type_shape(type), shape = {0};
    if (!oo_normalize_axis(&axis, whole.count))
        return oo_shapeless_type(ctx, type);
    oo_dims_append(&shape, &whole, 0, (int)axis);
    oo_dims_append(&shape, &whole, (int)axis + 1, whole.count);
    return oo_tensor_type(ctx, type->dtype, shape.count, shape.at);
}

/* Loop's counter and condition are scalars, or of shape [1] where the body declares that. */
static const oo_type *control_type(oo_ctx *ctx, const oo_graph *body, int index, oo_dtype dtype)
{
    const oo_type *declared = body->inputs.items[index]->input->type;
    return oo_static_type(ctx, dtype, declared && declared->rank > 0 ? OO_INTS(1) : (oo_ints){0});
}

static bool keeps_going(const oo_graph *body)
{
    const oo_value *condition = graph_output(body, 0);
    if (condition && condition->contents && oo_static_count(condition) == 1)
        return oo_dim_is(condition->contents[0], 1);
    while (condition && oo_produced_by(condition, OO_OP_Identity))
        condition = oo_input(condition->producer, 0);
    return condition == body->inputs.items[1];
}

static const oo_dim *trip_count(const oo_site *site, const oo_graph *body)
{
    const oo_dim *zero = oo_dim_constant(site->ctx, 0), *limit = oo_operand_dim(site, 0);
    if (oo_dim_is(oo_operand_dim(site, 1), 0))
        return zero;
    bool starts = !oo_input(site->node, 1) || oo_dim_is(oo_operand_dim(site, 1), 1);
    return starts && keeps_going(body) ? oo_dim_max(site->ctx, limit, zero) : NULL;
}

/* Of a loop that may not run at all, whose result has the kind that the body gives it. */
static const oo_type *final_type(const oo_type *invariant, const oo_type *last)
{
    bool unwrapped =
        invariant && invariant->kind == OO_TYPE_OPTIONAL && last && last->kind != OO_TYPE_OPTIONAL;
    return unwrapped ? invariant->element : invariant ? invariant : last;
}

static void bind_finding(oo_value *input, oo_finding finding)
{
    oo_record_type(input, &finding, NULL);
    oo_record_elements(input, &finding);
}

static void bind_number(oo_site *site, oo_value *input, int64_t number)
{
    oo_finding finding = oo_finding_of(input->type);
    finding.contents = (const oo_dim *[]){oo_dim_constant(site->ctx, number)};
    bind_finding(input, finding);
}

/* Where shapes change from one iteration to the next, a short loop is followed through each. The
 * results serve as the state in between. */
static void follow_iterations(oo_site *site, const loop_state *state, int64_t trips)
{
    oo_graph *body = state->body;
    int carried = state->count - 1;
    for (int i = 0; i < carried; i++)
        oo_yield_value(site, i, oo_input(site->node, i + 2));
    site->inference->loop_depth++;
    for (int64_t trip = 0; trip < trips; trip++) {
        bind_number(site, body->inputs.items[0], trip);
        bind_number(site, body->inputs.items[1], 1);
        for (int i = 0; i < carried; i++)
            bind_finding(body->inputs.items[i + 2], site->results[i]);
        oo_infer_graph(site->inference, body);
        for (int i = 0; i < carried; i++) {
            site->results[i] = oo_finding_of(NULL);
            oo_yield_graph_output(site, i, body, i + 1);
        }
    }
    /* What stays on the body's values must hold in every iteration. */
    bind(body, 0, control_type(site->ctx, body, 0, OO_INT64));
    infer_body(site, state);
    site->inference->loop_depth--;
}

static bool changes_shape(const oo_site *site, const loop_state *state)
{
    for (int i = 1; i < state->count; i++)
        if (!oo_type_identical(state->types[i], oo_input_type(site, i + 1)))
            return true;
    return false;
}

/* Without an iteration, runtimes make up the shape of an item from the body's declaration. */
static const oo_type *made_up_item(oo_ctx *ctx, const oo_graph *body, int index)
{
    const oo_type *item = escaping_type(ctx, body, index);
    const oo_type *declared = item ? body->outputs.items[index]->info.type : NULL;
    if (!declared || declared->kind != OO_TYPE_TENSOR || item->kind != OO_TYPE_TENSOR)
        return oo_shapeless_type(ctx, item);
    oo_dims shape = oo_type_shape(declared->rank == item->rank ? item : NULL);
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] != declared->dims[i] || !oo_dim_is_constant(shape.at[i], NULL))
            shape.at[i] = NULL;
    return oo_tensor_type(ctx, item->dtype, shape.count, shape.at);
}

static void loop(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_node *node = site->node;
    oo_graph *body = oo_get_graph(node, "body");
    int carried = node->input_count > 2 ? node->input_count - 2 : 0;
    if (!body || body->inputs.count < carried + 2)
        return;
    loop_state state = new_state(site, body, 1, carried + 1);
    bind(body, 0, control_type(ctx, body, 0, OO_INT64));
    state.types[0] = control_type(ctx, body, 1, OO_BOOL);
    for (int i = 0; i < carried; i++)
        state.types[i + 1] = oo_input_type(site, i + 2);
    find_invariant(site, &state);

    const oo_dim *trips = trip_count(site, body);
    bool runs = oo_dim_at_least(ctx, trips, 1);
    int64_t count;
    bool followed = runs && oo_dim_is_constant(trips, &count) && count <= MAX_FOLLOWED_TRIPS &&
                    site->inference->loop_depth == 0 && carried <= node->output_count &&
                    changes_shape(site, &state);
    if (followed)
        follow_iterations(site, &state, count);
    for (int i = followed ? carried : 0; i < node->output_count; i++) {
        const oo_type *last = escaping_type(ctx, body, i + 1);
        if (i < carried)
            oo_yield_type(site, i, runs ? last : final_type(state.types[i + 1], last));
        else if (runs || (!oo_dim_is(trips, 0) && oo_nothing_is_empty(site)))
            oo_yield_type(site, i, with_axis(ctx, last, 0, trips));
        else
            oo_yield_type(site, i, with_axis(ctx, made_up_item(ctx, body, i + 1), 0, trips));
    }
}

/* Scan-8 has one more input in front, and a batch axis in front of every tensor. */
static const oo_type *scan_operand(const oo_site *site, int index)
{
    if (site->node->schema->since > 8)
        return oo_input_type(site, index);
    return without_axis(site->ctx, oo_input_type(site, index + 1), 0);
}

static void scan(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    const oo_node *node = site->node;
    oo_graph *body = oo_get_graph(node, "body");
    bool batched = node->schema->since == 8;
    int operands = node->input_count - batched;
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (!body || scanned < 0 || scanned > operands)
        return;
    loop_state state = new_state(site, body, 0, operands - (int)scanned);
    state.keeps_shapes = true;
    for (int i = 0; i < state.count; i++)
        state.types[i] = scan_operand(site, i);
    const oo_dim *steps = NULL;
    for (int i = state.count; i < operands; i++) {
        const oo_type *whole = scan_operand(site, i);
        int64_t axis = oo_get_listed_int(node, "scan_input_axes", i - state.count);
        bind(body, i, without_axis(ctx, whole, axis));
        if (whole && oo_normalize_axis(&axis, whole->rank))
            steps = oo_dim_either(steps, whole->dims[axis]);
    }
    find_invariant(site, &state);

    for (int i = 0; i < node->output_count; i++) {
        const oo_type *type =
            i < state.count
                ? state.types[i]
                : with_axis(ctx, escaping_type(ctx, body, i),
                            oo_get_listed_int(node, "scan_output_axes", i - state.count), steps);
        oo_yield_type(site, i, batched ? with_axis(ctx, type, 0, oo_input_dim(site, 1, 0)) : type);
    }
}

static void sequence_map(oo_site *site)
{
    oo_graph *body = oo_get_graph(site->node, "body");
    const oo_type *first = oo_input_type(site, 0);
    if (!body)
        return;
    for (int i = 0; i < site->node->input_count; i++) {
        const oo_type *type = oo_input_type(site, i);
        bind(body, i, type && type->kind == OO_TYPE_SEQUENCE ? type->element : type);
    }
    oo_infer_graph(site->inference, body);
    for (int i = 0; i < site->node->output_count; i++)
        oo_yield_type(site, i,
                      oo_sequence_type(site->ctx, escaping_type(site->ctx, body, i),
                                       first ? first->length : NULL));
}

/* Scan lost it in opset 9. */
static bool has_batch_axis(const oo_node *node)
{
    return node->schema->since < 9;
}

const oo_operator oo_operator_If = {
    OO_STANDARD(If),
    .traits = OO_FOLDS_WITHOUT_KERNEL,
    .infer = branch,
};

const oo_operator oo_operator_Loop = {OO_STANDARD(Loop), .infer = loop};

const oo_operator oo_operator_Scan = {
    OO_STANDARD(Scan),
    .infer = scan,
    .history.has_old_meaning = has_batch_axis,
};

const oo_operator oo_operator_SequenceMap = {OO_STANDARD(SequenceMap), .infer = sequence_map};
