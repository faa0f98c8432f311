/* Turns Constant nodes into initializers, so that constants have one form and are stored once.
 * Function bodies cannot have initializers, and keep their nodes. */
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/manager/pass.h"
#include "passes/simplify/constant_pool.h"

#include <string.h>

enum {
    /* What a sparse constant may gain by becoming dense, as its consumers need it to be. */
    MAX_SPARSE_GROWTH = 4096
};

typedef struct {
    oo_run *run;
    oo_constant_pool pool;
    bool to_inputs;
    oo_map names; /* filled when the first input is made */
} lifting;

/* Indices are either flat or one row of coordinates for each value. -1 if out of range. */
static int64_t sparse_position(const oo_tensor *dense, const oo_tensor *indices, int64_t entry)
{
    oo_ints dims = indices->rank == 1 ? (oo_ints){&dense->count, 1} : oo_tensor_dims(dense);
    int64_t position = 0;
    for (int axis = 0; axis < dims.count; axis++) {
        int64_t index = oo_tensor_int(indices, entry * dims.count + axis);
        if (index < 0 || index >= dims.items[axis])
            return -1;
        position = position * dims.items[axis] + index;
    }
    return position;
}

static bool can_densify(oo_ctx *ctx, const oo_sparse *sparse)
{
    const oo_tensor *values = sparse->values, *indices = sparse->indices;
    int64_t count;
    if (!values || !indices || indices->dtype != OO_INT64 || !oo_dtype_bits(values->dtype) ||
        oo_dtype_bits(values->dtype) > 64 || !oo_element_count(sparse->dims, &count))
        return false;
    return indices->count == values->count * (indices->rank == 1 ? 1 : sparse->dims.count) &&
           oo_payload_size(values->dtype, count) <=
               values->size + indices->size + MAX_SPARSE_GROWTH &&
           oo_tensor_available(ctx, values) && oo_tensor_available(ctx, indices);
}

static const oo_tensor *densify(oo_run *run, const oo_sparse *sparse)
{
    if (!can_densify(run->ctx, sparse))
        return NULL;
    const oo_tensor *values = oo_tensor_load(run->scratch, sparse->values);
    const oo_tensor *indices = oo_tensor_load(run->scratch, sparse->indices);
    void *payload;
    const oo_tensor *dense = oo_tensor_new(run->ctx->arena, values->dtype, sparse->dims, &payload);
    for (int64_t i = 0; i < values->count; i++) {
        int64_t position = sparse_position(dense, indices, i);
        if (position < 0)
            return NULL;
        oo_store_bits(values->dtype, payload, position,
                      oo_load_bits(values->dtype, values->data, i));
    }
    return dense;
}

static const oo_tensor *tensor_of(oo_run *run, const oo_node *node)
{
    if (node->op == OO_OP_Constant && node->attr_count == 1 && node->attrs->kind == OO_ATTR_SPARSE)
        return densify(run, node->attrs->sparse);
    return oo_constant_node_tensor(node);
}

/* An input's name is final, so it must be free in every scope. */
static const char *input_name(lifting *state, oo_value *old)
{
    if (!state->names.arena)
        state->names = oo_collect_names(state->run->scratch, state->run->model->graph);
    const char *name = old->name ? old->name : "constant";
    if (oo_is_graph_output(old) || oo_map_get_name(&state->names, name) != old)
        name = oo_claim_name(&state->names, name, old);
    return oo_strdup(state->run->ctx->arena, name);
}

static void replace_with_input(lifting *state, oo_value *old, const oo_tensor *tensor)
{
    oo_model *model = state->run->model;
    oo_raise_ir_version(model, 4); /* below that an input's initializer is no default */
    oo_value **twin = oo_pool_find(&state->pool, model->graph, tensor);
    oo_value *input = twin ? *twin : NULL;
    if (!input) {
        input = oo_add_initializer(model->graph, input_name(state, old), tensor);
        oo_make_input(input, input->type);
        input->input->role = OO_ROLE_CONSTANT;
        oo_infer_source(input);
        model->has_signature = true;
    }
    if (twin)
        *twin = input;
    oo_replace_value(old, input);
}

static void lift_graph(oo_graph *graph, void *argument)
{
    lifting *state = argument;
    OO_FOR_EACH_NODE (node, graph) {
        const oo_tensor *tensor = tensor_of(state->run, node);
        oo_value *value = oo_result(node, 0);
        if (!tensor || !value || value->pinned)
            continue;
        if (value->uses && state->to_inputs)
            replace_with_input(state, value, tensor);
        else if (value->uses)
            oo_replace_with_constant(&state->pool, value, tensor, true);
        oo_node_remove(node);
        oo_count_rule(state->run, "lift_constant");
    }
}

static void lift_constants(oo_run *run)
{
    lifting state = {.run = run, .pool = {.values = {.arena = run->scratch}}};
    state.to_inputs = strcmp(oo_option_text(run, "to", "initializers"), "inputs") == 0;
    int merged = state.to_inputs ? 0 : oo_pool_initializers(&state.pool, run->model, true);
    for (int i = 0; i < merged; i++)
        oo_count_rule(run, "share_constant");
    oo_visit_graphs(run->model->graph, lift_graph, &state);
}

static const oo_option options[] = {
    {.name = "to",
     .kind = OO_OPTION_TEXT,
     .choices = "initializers|inputs",
     .summary = "inputs makes them graph inputs with defaults"},
    {0},
};

const oo_pass oo_pass_lift_constants = {
    .name = "lift-constants",
    .summary = "turn Constant nodes into initializers",
    .details = "Works in subgraphs too; function bodies keep their Constant nodes. Equal constants "
               "are stored once, but an initializer that could be a parameter is never merged.",
    .options = options,
    .run = lift_constants,
    .weights = OO_REWRITES_WEIGHTS,
};
