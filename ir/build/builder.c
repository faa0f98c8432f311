#include "ir/build/builder.h"

#include "ir/build/older_opsets.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"

#include <inttypes.h>

enum {
    OLDEST_BUILT_OPSET = 7,
    LARGEST_SHARED_CONSTANT = 1024
};

oo_builder oo_builder_new(oo_arena *scratch, oo_graph *graph, oo_node *before)
{
    return (oo_builder){.ctx = oo_graph_ctx(graph),
                        .scratch = scratch,
                        .graph = graph,
                        .before = before,
                        .shared = {.arena = scratch}};
}

int64_t oo_builder_opset(const oo_builder *b)
{
    int64_t opset = oo_graph_opset(b->graph);
    if (b->graph->model->needed_opset > opset)
        opset = b->graph->model->needed_opset;
    return b->needed_opset > opset ? b->needed_opset : opset;
}

static void remove_unused(oo_builder *b, oo_builder_mark mark)
{
    for (int i = b->built.count - 1; i >= mark.built; i--) {
        oo_node *node = b->built.items[i];
        if (!node->op_type || oo_node_is_dead(node))
            oo_node_remove(node);
    }
    for (int i = mark.constants; i < b->constants.count; i++)
        oo_prune_value(b->constants.items[i]);
    b->built.count = mark.built;
    b->constants.count = mark.constants;
}

void oo_builder_commit(oo_builder *b)
{
    if (b->failure)
        oo_fail(b->ctx, OO_ERROR_PASS, "%s", b->failure);
    oo_model *model = b->graph->model;
    oo_nodes built = b->built;
    remove_unused(b, (oo_builder_mark){0});
    for (int i = 0; b->needed_opset && i < built.count; i++) {
        const oo_node *node = built.items[i];
        if (!node->removed && node->op && !node->domain &&
            node->schema->since > oo_graph_opset(node->graph) &&
            node->schema->since > model->needed_opset)
            model->needed_opset = node->schema->since;
    }
    b->needed_opset = 0;
}

oo_builder_mark oo_builder_now(const oo_builder *b)
{
    return (oo_builder_mark){b->built.count, b->constants.count, b->needed_opset,
                             b->graph->model->edits};
}

void oo_builder_discard(oo_builder *b, oo_builder_mark mark)
{
    remove_unused(b, mark);
    b->needed_opset = mark.needed_opset;
    b->graph->model->edits = mark.edits;
    b->failure = NULL;
}

/* Nodes. */

static void **shared_slot(oo_builder *b, const oo_node *node)
{
    char room[256];
    oo_buffer key = {.arena = b->scratch, .data = room, .capacity = sizeof room};
    oo_append(&key, &b->graph, sizeof(oo_graph *));
    oo_node_key(&key, node);
    return oo_map_slot(&b->shared, key.data, key.size);
}

static bool can_share(const oo_builder *b, const oo_node *node)
{
    return b->share_nodes && !node->has_subgraphs && oo_node_is_pure(node);
}

void oo_builder_offer(oo_builder *b, oo_node *node)
{
    if (can_share(b, node) && node->op != OO_OP_Constant)
        *shared_slot(b, node) = node;
}

static oo_node *add_node(oo_builder *b, oo_node *node)
{
    if (can_share(b, node)) {
        void **slot = shared_slot(b, node);
        oo_node *earlier = *slot;
        if (earlier && !earlier->removed && oo_nodes_equivalent(earlier, node)) {
            oo_node_remove(node);
            return earlier;
        }
        *slot = node;
    }
    node->notes = b->notes;
    oo_node_insert(b->graph, node, b->before);
    OO_PUSH(b->scratch, &b->built, node);
    oo_infer_node(node);
    return node;
}

typedef struct {
    oo_attrs attrs;
    oo_value *const *inputs;
    int input_count, output_count;
} node_request;

/* The request to the letter, unresolved. */
static oo_node *spell_literally(oo_builder *b, const char *domain, const char *op_type,
                                node_request request)
{
    oo_node *node =
        oo_node_new(b->graph, domain, op_type, request.input_count, request.output_count);
    for (int i = 0; i < request.input_count; i++)
        oo_set_input(node, i, request.inputs[i]);
    for (int i = 0; i < request.output_count; i++)
        oo_ensure_output(node, i);
    for (int i = 0; i < request.attrs.count; i++)
        oo_set_attr(node, request.attrs.items[i]);
    return node;
}

/* A node in no list yet, or NULL if that version cannot say it. */
static oo_node *spell(oo_builder *b, const oo_schema *schema, node_request request)
{
    const oo_operator *record = oo_standard_operators[schema->op];
    oo_node *node =
        spell_literally(b, *record->domain ? record->domain : NULL, record->name, request);
    node->schema = schema;
    oo_old_operands needed = oo_ask_for_old_operands(b->scratch, node);
    for (int i = 0; i < needed.count; i++) {
        oo_old_operand operand = needed.items[i];
        oo_set_input(node, operand.index,
                     operand.tensor ? oo_build_constant(b, operand.tensor)
                                    : oo_build_scalar_like(b, 0, oo_input(node, 0)));
    }
    if (oo_respell(b->scratch, node)) {
        node->op = schema->op;
        return node;
    }
    OO_FOR_EACH_SUBGRAPH (subgraph, node) /* the next attempt needs them whole */
        subgraph->owner = NULL;
    oo_node_remove(node);
    return NULL;
}

static oo_node *spell_in_oldest_version(oo_builder *b, oo_op op, node_request request)
{
    const oo_operator *record = oo_standard_operators[op];
    int64_t opset = *record->domain ? oo_opset_version(oo_graph_opsets(b->graph), record->domain)
                                    : oo_builder_opset(b);
    if (opset > record->newest_opset)
        return NULL;
    const oo_schema *current = oo_schema_at(
        op, opset < OLDEST_BUILT_OPSET && !*record->domain ? OLDEST_BUILT_OPSET : opset);
    for (const oo_schema *schema = current ? current : record->versions;
         schema < record->versions + record->version_count; schema++) {
        if (schema->since > opset && (b->keep_opset || *record->domain))
            break;
        oo_node *node = schema->deprecated ? NULL : spell(b, schema, request);
        if (!node)
            continue;
        if (schema->since > oo_graph_opset(b->graph) && !*record->domain &&
            schema->since > b->needed_opset)
            b->needed_opset = schema->since;
        return node;
    }
    return NULL;
}

static const char *describe_failure(oo_builder *b, const oo_node *node, oo_op op)
{
    const char *mismatch = oo_schema_mismatch(b->scratch, node, oo_schema_newest(op));
    if (mismatch)
        return oo_format(b->ctx->arena, "cannot build %s: %s", node->op_type, mismatch);
    if (oo_builder_opset(b) > OO_NEWEST_OPSET)
        return oo_format(b->ctx->arena,
                         "cannot build %s in opset %" PRId64 ": onnxopt knows opsets up to %d",
                         node->op_type, oo_builder_opset(b), OO_NEWEST_OPSET);
    oo_buffer text = {.arena = b->ctx->arena};
    oo_appendf(&text, "opset %" PRId64 " has no such %s for (", oo_builder_opset(b), node->op_type);
    for (int i = 0; i < node->input_count; i++)
        oo_appendf(&text, "%s%s", i ? ", " : "",
                   oo_input(node, i) ? oo_type_text(b->scratch, oo_input(node, i)->type) : "none");
    oo_append_text(&text, ")");
    return oo_buffer_text(&text);
}

oo_node *oo_build_node(oo_builder *b, oo_op op, oo_attrs attrs, oo_value *const *inputs,
                       int input_count, int output_count)
{
    if (op == OO_OP_Identity && input_count == 1 && inputs[0] && oo_is_copied_by_cast(inputs[0]))
        return oo_build_node(b, OO_OP_Cast, OO_ATTRS(oo_attr_int("to", oo_dtype_of(inputs[0]))),
                             inputs, input_count, output_count);
    node_request request = {attrs, inputs, input_count, output_count};
    oo_node *node = spell_in_oldest_version(b, op, request);
    if (!node) { /* a stand-in lets the caller carry on until it checks */
        node = spell_literally(b, NULL, oo_op_name(op), request);
        if (!b->failure)
            b->failure = describe_failure(b, node, op);
    }
    return add_node(b, node);
}

oo_node *oo_build_custom(oo_builder *b, const char *domain, const char *op_type, oo_attrs attrs,
                         oo_value *const *inputs, int input_count, int output_count)
{
    if (!oo_opset_version(oo_graph_opsets(b->graph), domain))
        oo_set_opset(b->ctx, oo_graph_opsets(b->graph), domain, 1);
    oo_node *node = spell_literally(b, domain, op_type,
                                    (node_request){attrs, inputs, input_count, output_count});
    oo_node_trim(node);
    oo_node_resolve(node);
    return add_node(b, node);
}

/* A model's float initializer, however small, may yet be made a parameter. */
static bool may_read_parameter(const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (!oo_dtype_is_float(oo_dtype_of(input)) || oo_ignores_elements(node, i))
            continue;
        if (!oo_stored_constant(input) || (input->initializer && input->name))
            return true;
    }
    return false;
}

oo_value *oo_constant_if_known(oo_builder *b, oo_value *result)
{
    return result->known && result->producer && !may_read_parameter(result->producer)
               ? oo_build_constant(b, result->known)
               : result;
}

oo_value *oo_build_value(oo_builder *b, oo_op op, oo_attrs attrs, oo_value *const *inputs,
                         int input_count)
{
    return oo_constant_if_known(b, oo_build_node(b, op, attrs, inputs, input_count, 1)->outputs[0]);
}

/* Subgraphs. */

oo_builder oo_build_subgraph(oo_builder *outer, const char *name)
{
    /* Until a real node takes the graph, one without an operator ties it to the outer scope. */
    oo_graph *graph = oo_graph_new(outer->graph->model, name);
    oo_node *holder = oo_node_new(outer->graph, NULL, NULL, 0, 0);
    oo_set_attr(holder, oo_attr_graph(name, graph));
    OO_PUSH(outer->scratch, &outer->built, holder);

    oo_builder inner = oo_builder_new(outer->scratch, graph, NULL);
    inner.notes = outer->notes;
    inner.keep_opset = outer->keep_opset;
    inner.share_nodes = true;
    inner.lift_floats = outer->lift_floats;
    return inner;
}

oo_value *oo_build_input(oo_builder *b, const oo_type *type)
{
    oo_value *input = oo_add_input(b->graph, NULL, type);
    input->type = type;
    return input;
}

oo_output *oo_build_output(oo_builder *b, oo_value *value)
{
    if (!value->producer || value->graph != b->graph || oo_is_graph_output(value)) {
        bool sharing = b->share_nodes;
        b->share_nodes = false;
        value = oo_build_node(b, OO_OP_Identity, OO_NO_ATTRS, &value, 1, 1)->outputs[0];
        b->share_nodes = sharing;
    }
    return oo_add_output(b->graph, value, value->type);
}

void oo_assume_shape(oo_value *value, const oo_value *like)
{
    if (!value->producer || value->known || !like->type || oo_same_shape(value, like))
        return;
    if (!value->type)
        value->type = like->type;
    int rank = oo_rank(like);
    if (rank < 0 || value->type->kind != OO_TYPE_TENSOR ||
        (oo_rank(value) >= 0 && oo_rank(value) != rank))
        return;
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    const oo_dim **dims = OO_NEW_ARRAY(ctx->arena, const oo_dim *, rank);
    for (int i = 0; i < rank; i++)
        dims[i] = oo_dim_of(oo_static_dim(value, i) >= 0 ? value : like, i);
    value->type = oo_tensor_type(ctx, oo_dtype_of(value) ? oo_dtype_of(value) : oo_dtype_of(like),
                                 rank, dims);
}

/* Constants. */

static oo_value *new_constant(oo_builder *b, const oo_tensor *tensor, bool is_array)
{
    oo_value *value = NULL;
    if (oo_graph_function(b->graph) || b->graph->model->ir_version < 4 ||
        (is_array && !b->lift_floats)) {
        /* First in the graph, so that it can be shared wherever the builder goes. */
        oo_builder front = oo_builder_new(b->scratch, b->graph, b->graph->first);
        front.built = b->built;
        front.needed_opset = b->needed_opset;
        front.keep_opset = b->keep_opset;
        value = oo_build_node(&front, OO_OP_Constant, OO_ATTRS(oo_attr_tensor("value", tensor)),
                              NULL, 0, 1)
                    ->outputs[0];
        b->built = front.built;
        b->needed_opset = front.needed_opset;
        b->failure = b->failure ? b->failure : front.failure;
    } else {
        value = oo_add_initializer(b->graph, NULL, tensor);
        oo_infer_source(value);
        OO_PUSH(b->scratch, &b->constants, value);
    }
    return value;
}

static bool is_reusable(const oo_value *value)
{
    return oo_stored_constant(value) && !oo_is_graph_output(value) &&
           !(value->producer && value->producer->removed);
}

oo_value *oo_build_constant(oo_builder *b, const oo_tensor *tensor)
{
    /* A Constant node cannot hold float6, which is never a parameter either. */
    bool is_array = oo_dtype_is_float(tensor->dtype) && tensor->rank > 0 &&
                    !oo_dtype_straddles_bytes(tensor->dtype);
    if (!tensor->data || tensor->dtype == OO_STRING || tensor->size > LARGEST_SHARED_CONSTANT ||
        (is_array && b->lift_floats))
        return new_constant(b, tensor, is_array);
    char room[256];
    oo_buffer key = {.arena = b->scratch, .data = room, .capacity = sizeof room};
    const uintptr_t header[] = {(uintptr_t)b->graph, OO_OP_Constant, tensor->dtype, tensor->rank};
    oo_append(&key, header, sizeof header);
    oo_append(&key, tensor->dims, tensor->rank * sizeof *tensor->dims);
    oo_append(&key, tensor->data, tensor->size);
    void **slot = oo_map_slot(&b->shared, key.data, key.size);
    if (!is_reusable(*slot))
        *slot = new_constant(b, tensor, is_array);
    return *slot;
}

oo_value *oo_build_ints(oo_builder *b, oo_ints values)
{
    return oo_build_constant(
        b, oo_tensor_of_ints(b->ctx->arena, OO_INT64, OO_INTS(values.count), values.items));
}

oo_value *oo_build_int(oo_builder *b, int64_t value)
{
    return oo_build_constant(b, oo_tensor_of_ints(b->ctx->arena, OO_INT64, (oo_ints){0}, &value));
}

oo_value *oo_build_scalar(oo_builder *b, oo_dtype dtype, double value)
{
    return oo_build_constant(b, oo_tensor_filled(b->ctx->arena, dtype, (oo_ints){0}, value));
}

oo_value *oo_build_scalar_like(oo_builder *b, double value, oo_value *like)
{
    if (oo_dtype_of(like))
        return oo_build_scalar(b, oo_dtype_of(like), value);
    return OO_EMIT(b, CastLike,
                   oo_build_scalar(b, (double)(float)value == value ? OO_FLOAT : OO_DOUBLE, value),
                   like);
}
