#include "passes/adapters/output_heads.h"

#include "base/strings.h"
#include "passes/adapters/layer_names.h"

typedef struct {
    oo_arena *arena;
    oo_map layer_by_result;
} search;

static bool matches_any(const char *name, const char *const *patterns)
{
    for (; name && *patterns; patterns++)
        if (oo_glob_matches(*patterns, name))
            return true;
    return false;
}
#define MATCHES_ANY(name, ...) matches_any(name, (const char *const[]){__VA_ARGS__, NULL})

/* A decoder's keys and values are outputs too, but they go on into further products. */
static bool is_last_product(oo_arena *arena, oo_value *result)
{
    oo_map seen = {.arena = arena};
    oo_values reached = {0};
    OO_PUSH(arena, &reached, result);
    for (int i = 0; i < reached.count; i++)
        OO_FOR_EACH_USE (use, reached.items[i]) {
            const oo_node *node = use->node;
            if (!node || oo_role_of_use(use) == OO_OPERAND_UNREAD ||
                oo_map_get_pointer(&seen, node))
                continue;
            if (oo_operator_of(node)->linear.use)
                return false;
            *oo_map_pointer_slot(&seen, node) = arena;
            for (int k = 0; k < node->output_count; k++)
                if (node->outputs[k])
                    OO_PUSH(arena, &reached, node->outputs[k]);
        }
    return true;
}

/* The one activation that the node works on; NULL if it joins several, or is a layer itself. */
static oo_value *sole_activation(const oo_node *node)
{
    oo_value *found = NULL;
    for (int i = 0; i < node->input_count; i++) {
        oo_value *operand = oo_input(node, i);
        oo_dtype dtype = oo_dtype_of(operand);
        if (operand && oo_role_of_operand(node, i) == OO_OPERAND_WEIGHT)
            return NULL;
        if (!operand || oo_ignores_elements(node, i) || dtype == OO_INT64 || dtype == OO_INT32 ||
            dtype == OO_BOOL || oo_is_made_of_weights(operand))
            continue;
        if (found)
            return NULL;
        found = operand;
    }
    return found;
}

static void follow_back(const search *s, oo_value *value)
{
    while (value && value->producer) {
        oo_layer *layer = oo_map_get_pointer(&s->layer_by_result, value);
        const oo_node *node = value->producer;
        if (layer) {
            layer->is_head |=
                !MATCHES_ANY(layer->name, "*pooler*") && is_last_product(s->arena, value);
            return;
        }
        if (node->op == OO_OP_If) {
            OO_FOR_EACH_SUBGRAPH (branch, node)
                if (value->index < branch->outputs.count)
                    follow_back(s, branch->outputs.items[value->index]->use.value);
            return;
        }
        value = sole_activation(node);
    }
}

void oo_find_heads(oo_arena *arena, oo_model *model, oo_layers layers)
{
    search s = {arena, {.arena = arena}};
    for (int i = 0; i < layers.count; i++) {
        oo_layer *layer = layers.items[i];
        layer->is_head = MATCHES_ANY(oo_last_word(layer->name), "lm_head", "embed_out") ||
                         MATCHES_ANY(layer->name, "classifier", "score");
        for (int k = 0; !layer->is_table && k < layer->readers.count; k++) {
            const oo_projection *p = &layer->readers.items[k];
            if (oo_operator_of(p->node)->linear.use != OO_ATTENDS_TO_PRODUCT)
                *oo_map_pointer_slot(&s.layer_by_result,
                                     p->result ? p->result : oo_result(p->node, 0)) = layer;
        }
    }
    for (int i = 0; i < model->graph->outputs.count; i++) {
        oo_value *output = model->graph->outputs.items[i]->use.value;
        if (!MATCHES_ANY(output->name, "*hidden*", "present*", "pooler_output"))
            follow_back(&s, output);
    }
}
