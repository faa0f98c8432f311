/* Write down what inference knows, for people and for tools that cannot work it out. */
#include "ir/infer/infer.h"
#include "passes/manager/pass.h"

typedef struct {
    int values, complete;
} tally;

static bool is_complete(const oo_type *type)
{
    if (!type || type->kind != OO_TYPE_TENSOR)
        return type != NULL;
    for (int i = 0; i < type->rank; i++)
        if (oo_dim_is_nameless(type->dims[i]))
            return false;
    return type->rank >= 0;
}

/* Adds what is inferred to a declaration, which keeps its notes and the names it gives. */
static void declare(oo_model *model, oo_info *info, const oo_type *inferred)
{
    oo_ctx *ctx = model->ctx;
    const oo_type *declared = info->type, *fresh = oo_declarable_type(ctx, inferred);
    if (!fresh || (declared && fresh->kind == OO_TYPE_TENSOR && fresh->rank < 0))
        return;
    if (declared && declared->kind == fresh->kind && declared->rank == fresh->rank) {
        oo_type *merged = oo_memdup(ctx->arena, fresh, sizeof *fresh);
        const oo_dim **dims = OO_NEW_ARRAY(ctx->arena, const oo_dim *, fresh->rank + 1);
        for (int i = 0; i < fresh->rank; i++)
            dims[i] = declared->dims[i] ? declared->dims[i] : fresh->dims[i];
        merged->dims = dims;
        merged->notes = declared->notes;
        fresh = merged;
    }
    model->edits += !oo_type_identical(declared, fresh);
    info->type = fresh;
}

static void declare_value(oo_value *value, tally *counts)
{
    oo_model *model = value->graph->model;
    counts->values++;
    counts->complete += is_complete(value->type);
    if (oo_is_graph_output(value) && !value->info)
        return;
    const oo_type *type = oo_declarable_type(model->ctx, value->type);
    if (!type)
        return;
    oo_info *info = oo_ensure_info(value);
    /* An earlier declaration can be stale, so only its notes are kept. */
    oo_type *fresh = oo_memdup(model->ctx->arena, type, sizeof *type);
    const oo_type *old = info->type;
    fresh->notes = old && old->kind == type->kind && old->rank == type->rank ? old->notes : NULL;
    model->edits += !oo_type_identical(old, fresh);
    info->type = fresh;
}

static void declare_graph(oo_graph *graph, void *counts)
{
    for (int i = 0; graph->owner && i < graph->inputs.count; i++)
        declare(graph->model, graph->inputs.items[i]->input, graph->inputs.items[i]->type);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && (node->op || node->insight.has_types || oo_callee(node)))
                declare_value(node->outputs[i], counts);
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        declare(graph->model, &output->info, output->use.value->type);
    }
}

static void infer_shapes(oo_run *run)
{
    tally counts = {0};
    oo_reconcile_declarations(run->model);
    oo_visit_graphs(run->model->graph, declare_graph, &counts);
    oo_report(run, "infer-shapes: %d of %d values have a complete shape", counts.complete,
              counts.values);
}

const oo_pass oo_pass_infer_shapes = {
    .name = "infer-shapes",
    .summary = "write inferred types and symbolic shapes",
    .details = "Declares the type of every intermediate value, with sizes as formulas over the\n"
               "inputs' symbols, such as batch*sequence. Outputs keep the names they declare.",
    .run = infer_shapes,
};
