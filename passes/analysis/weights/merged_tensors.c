#include "passes/analysis/weights/merged_tensors.h"

#include "base/strings.h"
#include "ir/graph/traits.h"
#include "passes/analysis/weights/masks_and_tables.h"

#include <string.h>

typedef enum {
    PART_WEIGHT,
    PART_BIAS,
    PART_MEAN,
    PART_VARIANCE,
} layer_part;

static layer_part part_named(const char *name)
{
    if (oo_glob_matches("*running_mean", name))
        return PART_MEAN;
    if (oo_glob_matches("*running_var", name))
        return PART_VARIANCE;
    return oo_glob_matches("*bias", name) || oo_glob_matches("*.beta", name) ? PART_BIAS
                                                                             : PART_WEIGHT;
}

static layer_part part_read(const oo_use *use)
{
    if (oo_role_of_use(use) == OO_OPERAND_STATISTIC)
        return use == &use->node->inputs[3] ? PART_MEAN : PART_VARIANCE;
    return oo_role_of_use(use) == OO_OPERAND_BIAS || use->node->op == OO_OP_Add ? PART_BIAS
                                                                                : PART_WEIGHT;
}

/* NULL unless just one of the call's arguments is that part. */
static const oo_module_tensor *argument_for(oo_module_tensors arguments, layer_part part)
{
    const oo_module_tensor *chosen = NULL;
    for (int i = 0; i < arguments.count; i++) {
        if (part_named(arguments.items[i]->name) != part)
            continue;
        if (chosen)
            return NULL;
        chosen = arguments.items[i];
    }
    return chosen;
}

const oo_module_tensor *oo_bias_argument(const oo_module *module, const oo_node *node)
{
    return argument_for(oo_called_with(module, node), PART_BIAS);
}

const oo_module_tensor *oo_namesake_in(const oo_module *module, const char *layer,
                                       const char *other)
{
    const char *dot = strrchr(other, '.');
    return layer && dot
               ? oo_map_get_name(&module->by_name, oo_format(module->arena, "%s%s", layer, dot))
               : NULL;
}

static const oo_module_tensor *only_source(const oo_module *module, const oo_value *stored)
{
    oo_module_tensors sources = oo_folded_from(module, stored);
    if (sources.count)
        return sources.count == 1 ? sources.items[0] : NULL;
    return stored->initializer->count <= OO_LARGEST_MERGED
               ? oo_map_get_name(&module->by_name, stored->name)
               : NULL;
}

/* A layer's own parameter, as in x * self.gamma.view(...), which the call knows only as a view. */
static const oo_module_tensor *sibling_in_layer(const oo_module *module, const oo_value *stored,
                                                const oo_use *use)
{
    static const char *const usual[][2] = {
        [PART_WEIGHT] = {".weight", ".gamma"}, [PART_BIAS] = {".bias", ".beta"}};
    const oo_module_tensor *source = only_source(module, stored), *sibling = NULL;
    if (!source)
        return NULL;
    const char *layer = oo_layer_of(module->arena, use->node);
    layer_part part = part_read(use);
    if (part <= PART_BIAS && part != part_named(source->name))
        for (int i = 0; !sibling && i < OO_COUNT(usual[part]); i++)
            sibling = oo_namesake_in(module, layer, usual[part][i]);
    return sibling ? sibling : oo_namesake_in(module, layer, source->name);
}

const oo_module_tensor *oo_tensor_meant(const oo_module *module, const oo_value *stored,
                                        const oo_use *use)
{
    oo_module_tensors arguments = oo_called_with(module, use->node);
    if (!arguments.count)
        return sibling_in_layer(module, stored, use);
    return arguments.count == 1 ? arguments.items[0] : argument_for(arguments, part_read(use));
}

/* Literals. */

/* The call's tensor arguments that are neither the module's nor filled with one number. */
static int count_computed_arguments(const oo_module *module, const oo_node *node)
{
    static const char *const fills[] = {"scalar_tensor*", "ones*", "zeros*", "full*"};
    oo_call call = oo_call_of(module->arena, node);
    int count = 0;
    for (int i = 0; i < call.arguments.count; i++) {
        const char *name = call.arguments.items[i];
        bool is_computed = !oo_map_get_name(&module->by_placeholder, name);
        for (int k = 0; k < OO_COUNT(fills); k++)
            is_computed = is_computed && !oo_glob_matches(fills[k], name);
        count += is_computed;
    }
    return count;
}

static bool has_computed_input(const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && !oo_input(node, i)->initializer)
            return true;
    return false;
}

bool oo_means_literal(const oo_module *module, const oo_use *use)
{
    const oo_node *node = use->node;
    const oo_tensor *tensor = use->value->initializer;
    /* The exporter writes GroupNorm as an InstanceNormalization that neither scales nor shifts. */
    if (node->op == OO_OP_InstanceNormalization && oo_is_call_of(node, "group_norm"))
        return true;
    oo_module_tensors arguments = oo_called_with(module, node);
    bool has_one_part_each =
        node->op == OO_OP_BatchNormalization || node->op == OO_OP_InstanceNormalization;
    if (arguments.count && (!has_one_part_each || argument_for(arguments, part_read(use))))
        return false;
    /* The call's one tensor is another operand, so this one was none. */
    return tensor && count_computed_arguments(module, node) == 1 && has_computed_input(node) &&
           oo_is_uniform(oo_node_ctx(node), tensor);
}
