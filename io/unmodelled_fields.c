#include "io/unmodelled_fields.h"

#include "io/binary/wire_scan.h"

typedef struct {
    oo_arena *arena;
    oo_strings strings;
    oo_map names;
} mentions;

static void collect(mentions *found, const ProtobufCMessageDescriptor *type, const oo_notes *notes)
{
    if (notes && notes->opaque.size)
        oo_opaque_strings(found->arena, type, notes->opaque, &found->strings);
}

static void collect_in_graph(oo_graph *graph, void *found)
{
    collect(found, &onnx__graph_proto__descriptor, graph->notes);
    OO_FOR_EACH_NODE (node, graph)
        collect(found, &onnx__node_proto__descriptor, node->notes);
}

static void pin(const mentions *found, oo_value *value)
{
    if (value && value->name && oo_map_get_name(&found->names, value->name))
        value->pinned = true;
}

static void pin_in_graph(oo_graph *graph, void *found)
{
    for (int i = 0; i < graph->inputs.count; i++)
        pin(found, graph->inputs.items[i]);
    OO_FOR_EACH_INITIALIZER (value, graph)
        pin(found, value);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            pin(found, node->outputs[i]);
}

void oo_pin_named_values(oo_model *model)
{
    mentions found = {.arena = oo_arena_open(model->ctx)};
    found.names.arena = found.arena;
    collect(&found, &onnx__model_proto__descriptor, model->notes);
    oo_visit_model(model, collect_in_graph, &found);
    for (int i = 0; i < found.strings.count; i++)
        *oo_map_name_slot(&found.names, found.strings.items[i]) = model;
    if (found.strings.count)
        oo_visit_model(model, pin_in_graph, &found);
    oo_arena_close(found.arena);
}

bool oo_has_training_info(const oo_model *model)
{
    if (!model->notes || !model->notes->opaque.size)
        return false;
    oo_arena *arena = oo_arena_open(model->ctx);
    bool found = oo_opaque_has_field(arena, &onnx__model_proto__descriptor, model->notes->opaque,
                                     PB_MODEL_TRAINING_INFO);
    oo_arena_close(arena);
    return found;
}
