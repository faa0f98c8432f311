/* onnxruntime reduces an empty tensor over the wrong axes if they count from the end, or if there
 * are none. What a model then computes is no evidence against a pass. */
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "runtime/check/inner_values.h"
#include "runtime/check/stages.h"

typedef struct {
    const oo_bench *bench;
    int stage;
    oo_trial *trial;
    int count; /* of the reductions to look at, from the first */
    bool wrong;
} inspection;

static oo_nodes list_reductions(oo_arena *arena, const oo_graph *graph)
{
    oo_nodes nodes = {0};
    OO_FOR_EACH_NODE (node, graph)
        if (node->op != OO_OP_UNKNOWN &&
            oo_schema_attr(oo_schema_newest(node->op), "noop_with_empty_axes"))
            OO_PUSH(arena, &nodes, node);
    return nodes;
}

static const oo_tensor *tensor_of(const oo_map *met, const oo_value *value)
{
    const oo_datum *datum = value ? oo_map_get_name(met, value->name) : NULL;
    return datum ? datum->tensor : NULL;
}

static bool is_reduced(const oo_node *node, const oo_map *met, int axis, int rank)
{
    oo_ints listed = {0};
    const oo_tensor *computed =
        oo_operand_ints(node, 1, &listed) ? NULL : tensor_of(met, oo_input(node, 1));
    int64_t count = computed ? computed->count : listed.count;
    for (int64_t i = 0; i < count; i++) {
        int64_t named = computed ? oo_tensor_int(computed, i) : listed.items[i];
        if (named == axis || named == axis - rank)
            return true;
    }
    return !count && !oo_get_int(node, "noop_with_empty_axes", 0);
}

static bool has_wrong_shape(oo_arena *arena, const oo_node *node, const oo_map *met)
{
    const oo_tensor *x = tensor_of(met, oo_input(node, 0));
    const oo_tensor *y = tensor_of(met, oo_result(node, 0));
    if (!x || !y || x->count)
        return false;
    OO_VEC(int64_t) dims = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = is_reduced(node, met, axis, x->rank);
        if (!reduced || oo_get_int(node, "keepdims", 1))
            OO_PUSH(arena, &dims, reduced ? 1 : x->dims[axis]);
    }
    return !oo_ints_equal(oo_tensor_dims(y), (oo_ints){dims.items, dims.count});
}

static void inspect(void *argument)
{
    inspection *in = argument;
    oo_arena *arena = oo_arena_open(in->bench->ctx);
    oo_model *model = oo_load_stage(in->bench, in->stage);
    oo_graph *graph = model->graph;
    oo_assign_names(model);
    oo_nodes nodes = list_reductions(arena, graph);
    while (graph->outputs.count)
        oo_remove_output(graph, graph->outputs.count - 1);
    for (int i = 0; i < in->count; i++) {
        oo_expose(oo_input(nodes.items[i], 0));
        oo_expose(oo_input(nodes.items[i], 1));
        oo_expose(oo_result(nodes.items[i], 0));
    }
    oo_remove_dead_nodes(graph);
    oo_map met = oo_trial_values(arena, in->trial, in->bench->check->runtime, model);
    for (int i = 0; i < in->count; i++)
        in->wrong |= has_wrong_shape(arena, nodes.items[i], &met);
    oo_arena_close(arena);
}

bool oo_runtime_reduces_wrongly(const oo_bench *bench, int stage, oo_trial *trial)
{
    inspection in = {.bench = bench, .stage = stage, .trial = trial};
    /* The model may fail after the wrong one, so this looks for the longest start that runs. */
    int low = 1;
    int high = list_reductions(bench->arena, oo_load_stage(bench, stage)->graph).count;
    for (in.count = high; low <= high && !in.wrong; in.count = low + (high - low) / 2) {
        if (oo_refusal(bench->ctx, inspect, &in))
            high = in.count - 1;
        else
            low = in.count + 1;
    }
    return in.wrong;
}
