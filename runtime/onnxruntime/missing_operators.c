#include "runtime/onnxruntime/missing_operators.h"

#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/infer/sizes.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/manager/pipeline.h"
#include "patterns/declared_operators.h"
#include "patterns/driver.h"

#include <string.h>

static bool is_listed(const oo_missing_operators *missing, const oo_operator *record)
{
    for (int i = 0; i < missing->count; i++)
        if (missing->items[i] == record)
            return true;
    return false;
}

/* Other refusals that name it, as of a wrong attribute, are faults of the model. */
static bool says_it_lacks(oo_arena *arena, const char *refusal, const oo_operator *record)
{
    const char *name = record->name;
    return strstr(refusal,
                  oo_format(arena, "%s:%s(-1) is not a registered", record->domain, name)) ||
           strstr(refusal, oo_format(arena, "No Op registered for %s with", name)) ||
           strstr(refusal, oo_format(arena, "Could not find an implementation for %s(", name));
}

bool oo_learn_missing_operator(oo_ctx *ctx, oo_missing_operators *missing, const char *refusal)
{
    for (int i = 0; oo_declared_operator(ctx, i); i++) {
        const oo_operator *record = oo_declared_operator(ctx, i);
        if (record->declaration->decompositions.count && !is_listed(missing, record) &&
            says_it_lacks(ctx->arena, refusal, record)) {
            OO_PUSH(ctx->arena, missing, record);
            return true;
        }
    }
    return false;
}

typedef struct {
    const oo_missing_operators *missing;
    bool found, found_in_function;
} search;

static void find_missing(oo_graph *graph, void *argument)
{
    search *s = argument;
    OO_FOR_EACH_NODE (node, graph) {
        if (!node->op && is_listed(s->missing, oo_operator_of(node))) {
            s->found = true;
            s->found_in_function |= oo_graph_function(graph) != NULL;
        }
    }
}

static void find_decomposable(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph) {
        const oo_declaration *declaration = oo_operator_of(node)->declaration;
        *(bool *)found |= declaration && declaration->decompositions.count;
    }
}

bool oo_may_hide_missing_operator(oo_model *model)
{
    bool found = false;
    for (int i = 0; i < model->functions.count; i++)
        oo_visit_graphs(model->functions.items[i]->body, find_decomposable, &found);
    return found;
}

static bool accepts(void *argument, const oo_rule *rule, const oo_node *node)
{
    (void)rule;
    return is_listed(((const search *)argument)->missing, oo_operator_of(node));
}

/* No rule replaces a node that nothing reads, and the runtime refuses it all the same. */
static void remove_dead(oo_graph *graph, void *argument)
{
    OO_FOR_EACH_NODE_REVERSED (node, graph)
        if (accepts(argument, NULL, node) && oo_node_is_dead(node))
            oo_node_remove(node);
}

oo_model *oo_without_missing_operators(oo_model *model, const oo_missing_operators *missing,
                                       bool inlines)
{
    search s = {missing, inlines, inlines};
    if (missing->count)
        oo_visit_model(model, find_missing, &s);
    if (!s.found)
        return model;
    oo_ctx *ctx = model->ctx;
    oo_assign_names(model); /* callers find inputs and outputs by the original's names */
    oo_model *copy = oo_clone_model(model);
    if (s.found_in_function) {
        oo_session *session = oo_session_new(ctx);
        oo_run_pipeline(session, oo_parse_pipeline(session, "inline"), copy);
    }
    oo_infer_sizes_anew(copy);

    oo_rule_group *group = OO_NEW(ctx->arena, oo_rule_group);
    for (int i = 0; i < missing->count; i++) {
        const oo_rule_list *rules = &missing->items[i]->declaration->decompositions;
        for (int k = 0; k < rules->count; k++)
            OO_PUSH(ctx->arena, &group->by_root[OO_OP_UNKNOWN], rules->items[k]);
    }
    oo_rewrite_graph(&(oo_rewriter){.rules = group, .lowers = true, .accept = accepts, .user = &s},
                     copy->graph);
    oo_visit_graphs(copy->graph, remove_dead, &s);
    if (copy->needed_opset > oo_graph_opset(copy->graph))
        oo_convert_opset(copy, copy->needed_opset);
    return copy;
}
