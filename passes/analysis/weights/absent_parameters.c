#include "passes/analysis/weights/absent_parameters.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "passes/analysis/weights/merged_tensors.h"

#include <string.h>

enum {
    LONGEST_PROJECTION = 24 /* nodes from attention's matrix to its keys */
};

static void hold(oo_map *held, const oo_module_tensor *tensor)
{
    if (tensor)
        *oo_map_pointer_slot(held, tensor) = held->arena;
}

oo_map oo_held_tensors(const oo_module *module, const oo_graph *graph, oo_values stored)
{
    oo_map held = {.arena = module->arena};
    const oo_values all[] = {graph->inputs, stored};
    for (int k = 0; k < OO_COUNT(all); k++)
        for (int i = 0; i < all[k].count; i++) {
            const oo_value *value = all[k].items[i];
            hold(&held, value->name ? oo_map_get_name(&module->by_name, value->name) : NULL);
            oo_module_tensors sources = oo_folded_from(module, value);
            for (int n = 0; n < sources.count; n++)
                hold(&held, sources.items[n]);
        }
    return held;
}

/* Calls of one function are numbered: linear, linear_1. */
static bool call_one_function(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    return same && !a[same + strspn(a + same, "_0123456789")] &&
           !b[same + strspn(b + same, "_0123456789")];
}

/* The reader was given the result of another call of the layer's function, which has no node. */
static bool reads_merged_call(oo_arena *arena, const oo_node *reader, const char *own,
                              const oo_map *calls)
{
    oo_call call = oo_call_of(arena, reader);
    bool was_given_own = false, lacks_one = false;
    for (int i = 0; i < call.arguments.count; i++) {
        const char *name = call.arguments.items[i];
        was_given_own |= strcmp(name, own) == 0;
        lacks_one |= call_one_function(name, own) && !oo_map_get_name(calls, name);
    }
    return lacks_one && (!was_given_own || oo_input(reader, 0) == oo_input(reader, 1));
}

static bool has_absent_namesake(const oo_absent *absent, oo_module_tensors arguments)
{
    const char *dot = arguments.count ? strrchr(arguments.items[0]->name, '.') : NULL;
    for (int i = 0; dot && i < absent->parameters.count; i++)
        if (oo_same_text(strrchr(absent->parameters.items[i]->name, '.'), dot))
            return true;
    return false;
}

/* As where two tokens of zeros are put before a sequence. */
static bool joins_weight_to_itself(const oo_module *module, const oo_node *node)
{
    if (node->op != OO_OP_Concat || node->input_count < 2 || oo_input(node, 0) != oo_input(node, 1))
        return false;
    oo_names given = oo_call_of(module->arena, node).arguments;
    oo_module_tensors sources = oo_folded_from(module, oo_input(node, 0));
    return sources.count && sources.items[0]->is_parameter && given.count > 1 &&
           strcmp(given.items[0], given.items[1]) != 0;
}

static const oo_node *find_merged_layer(const oo_module *module, const oo_graph *graph,
                                        const oo_absent *absent)
{
    oo_map calls = {.arena = module->arena};
    OO_FOR_EACH_NODE (node, graph) {
        const char *name = oo_call_of(module->arena, node).name;
        if (name)
            *oo_map_name_slot(&calls, name) = node;
    }
    OO_FOR_EACH_NODE (node, graph) {
        if (joins_weight_to_itself(module, node))
            return node;
        const char *own = oo_call_of(module->arena, node).name;
        if (!own || !oo_result(node, 0) ||
            !has_absent_namesake(absent, oo_called_with(module, node)))
            continue;
        OO_FOR_EACH_USE (use, oo_result(node, 0))
            if (use->node && reads_merged_call(module->arena, use->node, own, &calls))
                return node;
    }
    return NULL;
}

/* Cloned decoder layers project one memory with equal pieces of their matrices. `product` is the
 * node that has done so on the way to `value`, if any. */
static void find_shared_projection(const oo_module *module, const char *matrix,
                                   const oo_value *value, const oo_node *product, int depth,
                                   oo_absent *absent)
{
    OO_FOR_EACH_USE (use, value) {
        const oo_node *node = use->node;
        if (!node || absent->merged_layer || depth == LONGEST_PROJECTION)
            continue;
        const char *layer = product ? oo_layer_of(module->arena, node) : NULL;
        if (layer && !oo_same_text(layer, oo_layer_of(module->arena, product))) {
            const oo_module_tensor *other = oo_namesake_in(module, layer, matrix);
            if (other) {
                OO_PUSH(module->arena, &absent->parameters, other);
                absent->merged_layer = product;
            }
            continue;
        }
        bool projects = !product && oo_role_of_use(use) == OO_OPERAND_WEIGHT;
        if (projects || node->op == OO_OP_Add || node->op == OO_OP_Mul ||
            oo_role_of_use(use) == OO_OPERAND_MOVED)
            for (int i = 0; i < node->output_count; i++)
                if (node->outputs[i])
                    find_shared_projection(module, matrix, node->outputs[i],
                                           projects ? node : product, depth + 1, absent);
    }
}

static bool is_cut_by_attention(const oo_value *value)
{
    return value->initializer && value->initializer->count <= OO_LARGEST_MERGED && value->name &&
           oo_glob_matches("*.in_proj_weight", value->name);
}

static oo_module_tensors parameters_outside(const oo_module *module, const oo_map *held)
{
    oo_module_tensors outside = {0};
    for (int i = 0; i < module->tensors.count; i++)
        if (module->tensors.items[i]->is_parameter &&
            !oo_map_get_pointer(held, module->tensors.items[i]))
            OO_PUSH(module->arena, &outside, module->tensors.items[i]);
    return outside;
}

oo_absent oo_find_absent(const oo_module *module, const oo_graph *graph, oo_values stored)
{
    oo_absent absent = {0};
    if (!module->is_listed)
        return absent;
    for (int i = 0; i < stored.count; i++)
        if (is_cut_by_attention(stored.items[i]))
            find_shared_projection(module, stored.items[i]->name, stored.items[i], NULL, 0,
                                   &absent);
    oo_map held = oo_held_tensors(module, graph, stored);
    if (absent.merged_layer || !parameters_outside(module, &held).count)
        return absent;
    OO_FOR_EACH_NODE (node, graph) {
        oo_module_tensors arguments = oo_called_with(module, node);
        const char *layer = arguments.count ? oo_layer_of(module->arena, node) : NULL;
        for (int i = 0; i < arguments.count; i++) {
            hold(&held, arguments.items[i]);
            hold(&held,
                 oo_namesake_in(module, layer, arguments.items[i]->name)); /* if it is tied */
        }
    }
    absent.parameters = parameters_outside(module, &held);
    if (absent.parameters.count)
        absent.merged_layer = find_merged_layer(module, graph, &absent);
    return absent;
}
