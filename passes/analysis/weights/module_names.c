#include "passes/analysis/weights/module_names.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/weights/reached_operands.h"

#include <string.h>

#define NAME_KEY "onnxopt.module_name"

/* A node's name lacks the modules that only hold others. The bias that follows it has them all. */
static const char *name_beside_bias(oo_arena *arena, const oo_node *layer)
{
    const oo_value *product = layer->op == OO_OP_MatMul ? oo_result(layer, 0) : NULL;
    const oo_node *sum = product && product->uses ? product->uses->node : NULL;
    if (!sum || sum->op != OO_OP_Add ||
        !oo_same_text(oo_layer_of(arena, sum), oo_layer_of(arena, layer)))
        return NULL;
    const oo_value *bias = oo_input(sum, oo_input(sum, 0) == product);
    if (!bias->name || oo_has_made_up_name(bias) || !oo_glob_matches("*.*bias", bias->name))
        return NULL;
    return oo_format(arena, "%.*sweight", (int)(strlen(bias->name) - strlen("bias")), bias->name);
}

oo_names oo_module_names_of(const oo_module *module, const oo_value *value)
{
    oo_names names = {0};
    const char *adapted = oo_value_note(value, OO_ADAPTER_KEY);
    const char *matrix = adapted && value->name ? strrchr(value->name, '.') : NULL;
    if (matrix) {
        OO_PUSH(module->arena, &names, oo_format(module->arena, "%s%s.weight", adapted, matrix));
        return names;
    }
    oo_module_tensors sources = oo_folded_from(module, value);
    for (int i = 0; i < sources.count; i++)
        if (sources.items[i]->is_parameter)
            OO_PUSH(module->arena, &names, sources.items[i]->name);
    if (!names.count && oo_value_note(value, NAME_KEY))
        OO_PUSH(module->arena, &names, oo_value_note(value, NAME_KEY));
    if (names.count || (value->name && strchr(value->name, '.') && !oo_has_made_up_name(value)))
        return names;
    OO_FOR_EACH_USE (direct, value) {
        if (!direct->node || oo_role_of_use(direct) == OO_OPERAND_UNREAD)
            continue;
        const oo_use *use = direct;
        const char *layer = oo_layer_of(module->arena, use->node);
        if (!layer && oo_role_of_use(use) == OO_OPERAND_MOVED &&
            (use = oo_final_use(oo_result(use->node, 0))))
            layer = oo_layer_of(module->arena, use->node);
        if (!layer)
            continue;
        const char *whole = name_beside_bias(module->arena, use->node);
        if (whole) {
            OO_PUSH(module->arena, &names, whole);
            continue;
        }
        bool is_bias = oo_role_of_use(use) == OO_OPERAND_BIAS || use->node->op == OO_OP_Add;
        OO_PUSH(module->arena, &names,
                oo_format(module->arena, "%s.%s", layer, is_bias ? "bias" : "weight"));
    }
    return names;
}

void oo_keep_module_name(oo_value *value, const char *name)
{
    oo_set_value_note(value, NAME_KEY, oo_strdup(oo_graph_ctx(value->graph)->arena, name));
}

const char *oo_kept_module_name(const oo_value *value)
{
    return oo_value_note(value, NAME_KEY);
}
