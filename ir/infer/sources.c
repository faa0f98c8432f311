/* Where inference starts: initializers, and declarations as far as they can be trusted. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"
#include "ir/infer/sizes.h"

#include <string.h>

/* Exporters write these for any unknown size, so two of them need not be equal. */
static bool is_placeholder(const char *name)
{
    static const char *const placeholders[] = {"",     " ",    "?",   "*",       "-1",
                                               "None", "none", "unk", "unknown", "dynamic"};
    for (int i = 0; i < OO_COUNT(placeholders); i++)
        if (strcmp(name, placeholders[i]) == 0)
            return true;
    return false;
}

static bool is_input_size(const oo_graph *graph, const oo_dim *symbol)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const oo_type *type = graph->inputs.items[i]->input->type;
        for (int axis = 0; type && axis < type->rank; axis++)
            if (type->dims[axis] == symbol)
                return true;
    }
    return false;
}

static bool is_over_input_sizes(const oo_graph *graph, const oo_dim *formula)
{
    const oo_dim_parts *parts = oo_dim_view(formula);
    if (parts->left)
        return is_over_input_sizes(graph, parts->left) && is_over_input_sizes(graph, parts->right);
    return parts->kind == OO_DIM_CONSTANT || is_input_size(graph, formula);
}

/* A dim_param is only a name to runtimes, so a formula in it is believed with care. "batch-size"
 * is no difference, and decoders are exported with "past + 1" for masks that are longer. */
static bool is_believable(const oo_graph *graph, const oo_dim *formula)
{
    if (!formula || !oo_dim_view(formula)->left)
        return false;
    const oo_dim_parts *parts = oo_dim_view(formula);
    if (parts->kind == OO_DIM_MUL && oo_dim_is_constant(parts->left, NULL) &&
        oo_dim_view(parts->right)->kind == OO_DIM_SYMBOL)
        return oo_dim_view(parts->left)->value > 0;
    if (parts->kind == OO_DIM_ADD && oo_dim_view(parts->left)->kind == OO_DIM_SYMBOL &&
        oo_dim_is(parts->right, 1))
        return false;
    return is_over_input_sizes(graph, formula);
}

static const oo_dim *trusted_dim(oo_ctx *ctx, const oo_dim *dim, const void *trust)
{
    (void)ctx;
    int64_t size;
    bool trusted = *(const oo_trust *)trust == OO_TRUST_CONSTANTS;
    return trusted && oo_dim_is_constant(dim, &size) && size >= 0 ? dim : NULL;
}

/* A name is only a label, unless the user vouches for it. */
static const oo_dim *named_size(const oo_value *value, int axis, const char *name)
{
    const oo_model *model = value->graph->model;
    oo_ctx *ctx = model->ctx;
    if (!name || is_placeholder(name))
        return NULL;
    if (!oo_assumes(model, OO_ASSUME_EQUAL, name))
        return oo_dim_labelled(ctx, name, value, value->id, axis);
    const oo_dim *formula = strpbrk(name, "+-*/%(") ? oo_dim_parse(ctx, name) : NULL;
    return is_believable(model->graph, formula) ? formula : oo_dim_symbol(ctx, name);
}

static const oo_type *declaration_of(const oo_value *value)
{
    if (value->input && value->input->type)
        return value->input->type;
    if (value->info && value->info->type)
        return value->info->type;
    for (const oo_use *use = value->uses; use && value->output_uses; use = use->next) {
        const oo_output *output = use->node ? NULL : (const oo_output *)use;
        if (output && output->graph == value->graph && output->info.type)
            return output->info.type;
    }
    return NULL;
}

const oo_type *oo_declared_type(const oo_value *value, oo_trust trust)
{
    return oo_map_dims(oo_graph_ctx(value->graph), declaration_of(value), trusted_dim, &trust);
}

oo_finding oo_declared_finding(const oo_value *value)
{
    const oo_type *type = declaration_of(value);
    /* The items of a sequence declared as seq(float[N]) differ in length all the same. */
    if (!type || type->kind != OO_TYPE_TENSOR)
        return oo_finding_of(oo_declared_type(value, OO_TRUST_CONSTANTS));
    oo_finding finding = oo_finding_of(type);
    for (int i = 0; i < finding.shape.count; i++)
        if (!oo_dim_is_constant(type->dims[i], NULL))
            finding.shape.at[i] =
                named_size(value, i, oo_dim_text(oo_graph_ctx(value->graph), type->dims[i]));
    return finding;
}

static void infer_declared(oo_value *value)
{
    oo_finding finding = oo_declared_finding(value);
    oo_record_type(value, &finding, declaration_of(value));
    oo_record_elements(value, &finding);
}

static void infer_initializer(oo_value *value, bool constant)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    const oo_tensor *tensor = value->initializer;
    oo_finding finding = {.dtype = tensor->dtype,
                          .shape = oo_dims_of_ints(ctx, oo_tensor_dims(tensor))};
    oo_record_type(value, &finding, NULL);
    if (constant)
        finding.known = oo_small_constant(value, OO_SMALL_TENSOR);
    oo_record_elements(value, &finding);
}

void oo_infer_source(oo_value *value)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    bool constant = value->initializer && oo_stored_constant(value);
    if (constant && value->known) /* a new tensor would have cleared it */
        return;
    const oo_type *declared = value->input ? value->input->type : NULL;
    const oo_sparse *sparse = value->sparse_initializer;
    if (constant || (value->initializer && !declared))
        infer_initializer(value, constant);
    else if (sparse && sparse->values && !declared)
        oo_record_only_type(value, oo_static_type(ctx, sparse->values->dtype, sparse->dims));
    else
        infer_declared(value);
}
