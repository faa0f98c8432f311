/* Keeping a model's declarations in line with what is proven. */
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"

static const oo_dim *declarable_dim(oo_ctx *ctx, const oo_dim *dim, const void *unused)
{
    (void)unused;
    return oo_dim_is_constant(dim, NULL) ? dim : oo_dim_symbol(ctx, oo_dim_text(ctx, dim));
}

const oo_type *oo_declarable_type(oo_ctx *ctx, const oo_type *inferred)
{
    if (!inferred || inferred->kind == OO_TYPE_TENSOR)
        return inferred && inferred->dtype ? oo_map_dims(ctx, inferred, declarable_dim, NULL)
                                           : NULL;
    oo_type container = *inferred;
    container.element = oo_declarable_type(ctx, inferred->element);
    container.length = NULL;
    container.items = NULL;
    bool needs_element = inferred->kind != OO_TYPE_SPARSE && inferred->kind != OO_TYPE_OPAQUE;
    if (needs_element && !container.element)
        return NULL;
    return oo_memdup(ctx->arena, &container, sizeof container);
}

/* Runtimes fold shapes and share buffers by what is declared inside a model, so there a constant
 * or a name that holds for some runs only is wrong too. An interface keeps them. */
static bool is_wrong(oo_ctx *ctx, const oo_dim *declared, const oo_dim *inferred, bool interface)
{
    if (!declared || declared == inferred || oo_dim_is_nameless(inferred))
        return false;
    if (oo_dim_is_constant(declared, NULL))
        return !interface || oo_dim_is_constant(inferred, NULL);
    if (interface || oo_dim_is_constant(inferred, NULL))
        return false;
    const oo_dim *formula = oo_dim_parse(ctx, oo_dim_text(ctx, declared));
    return !oo_dim_equal(formula, oo_dim_parse(ctx, oo_dim_text(ctx, inferred)));
}

static const oo_type *corrected_sizes(oo_ctx *ctx, const oo_type *declared, const oo_type *inferred,
                                      bool interface)
{
    oo_dims shape = oo_type_shape(declared);
    bool changed = false;
    for (int i = 0; i < shape.count; i++) {
        if (is_wrong(ctx, shape.at[i], inferred->dims[i], interface)) {
            shape.at[i] = declarable_dim(ctx, inferred->dims[i], NULL);
            changed |= shape.at[i] != declared->dims[i];
        }
    }
    if (!changed)
        return declared;
    oo_type type = *oo_tensor_type(ctx, declared->dtype, shape.count, shape.at);
    type.notes = declared->notes;
    return oo_memdup(ctx->arena, &type, sizeof type);
}

static const oo_type *corrected(oo_ctx *ctx, const oo_type *declared, const oo_type *inferred,
                                bool interface)
{
    if (!declared || !inferred)
        return declared;
    if (declared->kind == OO_TYPE_TENSOR && inferred->kind == OO_TYPE_TENSOR) {
        if (inferred->dtype && declared->dtype != inferred->dtype)
            declared = oo_type_with_dtype(ctx, declared, inferred->dtype);
        if (declared->rank == inferred->rank)
            return corrected_sizes(ctx, declared, inferred, interface);
        if (inferred->rank < 0 || (declared->rank < 0 && !interface))
            return declared;
        return oo_declarable_type(ctx, oo_type_with_dtype(ctx, inferred, declared->dtype));
    }
    return oo_types_contradict(declared, inferred) ? oo_declarable_type(ctx, inferred) : declared;
}

static void reconcile_value(oo_ctx *ctx, oo_value *value)
{
    if (!value || !value->info || !value->info->type)
        return;
    value->info->type = corrected(ctx, value->info->type, value->type, value->input != NULL);
    if (!value->info->type && !value->info->notes)
        value->info = NULL;
}

/* ONNX's own inference, which the checker and loaders run, refuses a Resize unless it can tell how
 * many sizes there are, and it may lose track of that in a rewritten graph. */
static void declare_resize_sizes(oo_ctx *ctx, const oo_node *resize)
{
    oo_value *sizes = oo_input(resize, 3);
    if (!sizes || !sizes->producer || sizes->producer->op == OO_OP_Constant)
        return;
    int64_t count = oo_rank(sizes) == 1 ? oo_static_dim(sizes, 0) : -1;
    if (count < 0 && !oo_input(resize, 2)) {
        int named = oo_get_ints(resize, "axes").count;
        count = named ? named : oo_rank(oo_input(resize, 0));
    }
    if (count < 0)
        return;
    oo_ensure_info(sizes)->type = oo_static_type(ctx, OO_INT64, OO_INTS(count));
    OO_FOR_EACH_USE (use, sizes)
        if (!use->node) /* an output's declaration would hide the other */
            ((oo_output *)use)->info.type = sizes->info->type;
}

static void reconcile_graph(oo_graph *graph, void *unused)
{
    (void)unused;
    oo_ctx *ctx = oo_graph_ctx(graph);
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (graph->owner)
            input->input->type = corrected(ctx, input->input->type, input->type, false);
        reconcile_value(ctx, input);
    }
    OO_FOR_EACH_INITIALIZER (value, graph)
        if (value->initializer)
            reconcile_value(ctx, value);
    OO_FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->output_count; i++)
            reconcile_value(ctx, node->outputs[i]);
        if (node->op == OO_OP_Resize)
            declare_resize_sizes(ctx, node);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        const oo_type *inferred = output->use.value ? output->use.value->type : NULL;
        const oo_type *declared = output->info.type;
        output->info.type = declared && declared->kind != OO_TYPE_UNSET
                                ? corrected(ctx, declared, inferred, !graph->owner)
                                : oo_declarable_type(ctx, inferred);
    }
}

void oo_reconcile_declarations(oo_model *model)
{
    oo_infer_model(model);
    oo_visit_graphs(model->graph, reconcile_graph, NULL);
}

static bool is_stale(const oo_info *declaration, const oo_value *value, bool interface)
{
    const oo_type *declared = declaration ? declaration->type : NULL;
    if (!declared || !value || !value->type)
        return false;
    bool stale = oo_types_contradict(declared, value->type);
    for (int i = 0; !stale && declared->rank == value->type->rank && i < declared->rank; i++)
        stale = oo_dim_is_constant(declared->dims[i], NULL) &&
                oo_dim_view(declared->dims[i])->value >= 0 &&
                is_wrong(oo_graph_ctx(value->graph), declared->dims[i], value->type->dims[i],
                         interface);
    return stale;
}

static bool has_stale_info(const oo_value *value)
{
    return value && is_stale(value->info, value, value->input != NULL);
}

static void find_stale(oo_graph *graph, void *found)
{
    bool *stale = found;
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_value *input = graph->inputs.items[i];
        *stale |= has_stale_info(input) || (graph->owner && is_stale(input->input, input, false));
    }
    OO_FOR_EACH_INITIALIZER (value, graph)
        *stale |= value->initializer && has_stale_info(value);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            *stale |= has_stale_info(node->outputs[i]);
    for (int i = 0; i < graph->outputs.count; i++) {
        const oo_output *output = graph->outputs.items[i];
        *stale |= is_stale(&output->info, output->use.value, !graph->owner);
    }
}

bool oo_has_stale_declarations(oo_model *model)
{
    bool stale = false;
    oo_infer_model(model);
    oo_visit_graphs(model->graph, find_stale, &stale);
    return stale;
}
