/* The oldest IR version that can hold a model. */
#include "ir/graph/value_queries.h"
#include "passes/lower/convert_opset/conversion.h"

/* `firsts` lists the first number that each IR version from 5 on allows. */
static int64_t version_allowing(int64_t number, oo_ints firsts)
{
    int64_t version = 4; /* new operands need its constants */
    for (int i = 0; i < firsts.count; i++)
        version += number >= firsts.items[i];
    return version;
}

int64_t oo_ir_version_for_opset(int64_t opset)
{
    return version_allowing(opset, OO_INTS(10, 11, 12, 15, 19, 21, 23, 24, 25, 28));
}

static void need(int64_t *version, int64_t least)
{
    *version = least > *version ? least : *version;
}

static void need_dtype(int64_t *version, oo_dtype dtype)
{
    static const oo_dtype firsts[] = {OO_FLOAT8E4M3FN, OO_UINT4,      OO_FLOAT4E2M1, OO_FLOAT8E8M0,
                                      OO_UINT2,        OO_FLOAT6E2M3, OO_DTYPE_COUNT};
    for (int i = 0; i < OO_COUNT(firsts); i++)
        need(version, dtype >= firsts[i] ? 9 + i : 0);
}

static void need_type(int64_t *version, const oo_type *type)
{
    for (; type; type = type->element) {
        need_dtype(version, type->dtype);
        if (type->kind == OO_TYPE_OPTIONAL || type->kind == OO_TYPE_SPARSE)
            need(version, 8);
    }
}

static void need_value(int64_t *version, const oo_value *value)
{
    if (!value)
        return;
    need_type(version, value->type);
    need_type(version, value->input ? value->input->type : NULL);
    need_type(version, value->info ? value->info->type : NULL);
    need(version, value->sparse_initializer ? 6 : 0);
}

/* Fields that are not modelled, such as a node's devices, may be of any version. */
static void need_notes(int64_t *version, const oo_notes *notes)
{
    need(version, notes && notes->opaque.size ? INT64_MAX : 0);
}

static void need_graph(oo_graph *graph, void *version)
{
    for (int i = 0; i < graph->inputs.count; i++)
        need_value(version, graph->inputs.items[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        need_type(version, graph->outputs.items[i]->info.type);
    OO_FOR_EACH_INITIALIZER (value, graph)
        need_value(version, value);
    OO_FOR_EACH_NODE (node, graph) {
        need_notes(version, node->notes);
        for (int i = 0; i < node->output_count; i++)
            need_value(version, node->outputs[i]);
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == OO_ATTR_TENSOR && node->attrs[i].tensor)
                need_dtype(version, node->attrs[i].tensor->dtype);
    }
}

int64_t oo_oldest_ir_version(oo_model *model)
{
    int64_t version = oo_ir_version_for_opset(oo_graph_opset(model->graph));
    need(&version, version_allowing(oo_opset_version(&model->opsets, "ai.onnx.ml"),
                                    OO_INTS(2, 2, 3, 3, 4, 5)));
    need(&version, oo_opset_version(&model->opsets, "ai.onnx.preview.training") ? 7 : 0);
    need_notes(&version, model->notes);
    for (int i = 0; i < model->functions.count; i++) {
        const oo_function *function = model->functions.items[i];
        bool is_overload = function->overload && *function->overload;
        need(&version, is_overload ? 10 : function->attr_defaults.count ? 9 : 8);
    }
    oo_visit_model(model, need_graph, &version);
    return version;
}
