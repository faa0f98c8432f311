/* For a runtime that takes the type of every value from the file, or else from ONNX's inference. */
#include "ir/build/builder.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/legalize/legalizer.h"

extern const oo_pass oo_pass_dce, oo_pass_infer_shapes;

static bool is_outer_shape_operand(const oo_value *value, const oo_graph *graph)
{
    const oo_tensor *tensor = value && value->graph != graph ? oo_stored_constant(value) : NULL;
    return tensor && tensor->dtype == OO_INT64 && tensor->rank <= 1 &&
           tensor->count <= OO_SMALL_TENSOR;
}

/* In a subgraph, ONNX's inference cannot read the constants around it. It takes such axes for
 * absent ones, and then contradicts the declarations. */
static void copy_outer_shape_operands(oo_graph *graph, void *scratch)
{
    if (!graph->owner)
        return;
    oo_builder b = oo_builder_new(scratch, graph, graph->first);
    OO_FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++) {
            const oo_value *operand = oo_input(node, i);
            if (is_outer_shape_operand(operand, graph))
                oo_set_input(node, i, oo_build_constant(&b, oo_stored_constant(operand)));
        }
    }
    oo_builder_commit(&b);
}

/* NULL unless the output declares every size, and inference does not know them all. */
static oo_value *sizes_beyond_inference(oo_builder *b, const oo_output *output)
{
    const oo_type *declared = output->info.type;
    const oo_value *value = output->use.value;
    if (!declared || declared->kind != OO_TYPE_TENSOR || declared->rank < 0 || !value->producer ||
        oo_static_count(value) >= 0)
        return NULL;
    int64_t *sizes = OO_NEW_ARRAY(b->scratch, int64_t, declared->rank);
    for (int i = 0; i < declared->rank; i++)
        if (!declared->dims[i] || !oo_dim_is_constant(declared->dims[i], &sizes[i]) || !sizes[i])
            return NULL;
    return oo_build_ints(b, (oo_ints){sizes, declared->rank});
}

/* Then no other operator has a result with more fixed sizes than its operands give it. */
static void reshape_outputs_as_declared(oo_run *run)
{
    oo_graph *graph = run->model->graph;
    oo_builder b = oo_builder_new(run->scratch, graph, NULL);
    for (int i = 0; i < graph->outputs.count; i++) {
        oo_output *output = graph->outputs.items[i];
        oo_value *value = output->use.value, *sizes = sizes_beyond_inference(&b, output);
        if (!sizes)
            continue;
        oo_value *shaped =
            oo_build_node(&b, OO_OP_Reshape, OO_NO_ATTRS, OO_OPERANDS(value, sizes), 1)->outputs[0];
        shaped->name = value->name;
        value->name = NULL;
        oo_redirect_use(&output->use, shaped);
    }
    oo_builder_commit(&b);
}

void oo_declare_all_types(oo_run *run)
{
    reshape_outputs_as_declared(run);
    uint64_t edits = run->model->edits;
    oo_visit_graphs(run->model->graph, copy_outer_shape_operands, run->scratch);
    if (run->model->edits != edits)
        oo_run_and_infer(run, &oo_pass_dce);
    oo_run_and_infer(run, &oo_pass_infer_shapes);
}
