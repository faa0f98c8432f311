#include "runtime/onnxruntime/missing_operators.h"

#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/graph/traits.h"
#include "ir/infer/sizes.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/decompose_node.h"
#include "passes/manager/pipeline.h"
#include "passes/manager/rule_groups.h"
#include "patterns/declared_operators.h"
#include "patterns/driver.h"
#include "runtime/onnxruntime/gpu_forms.h"
#include "runtime/onnxruntime/runtime_target.h"

#include <string.h>

static bool is_listed(const oo_missing_operators *missing, const oo_operator *record)
{
    for (int i = 0; i < missing->count; i++)
        if (missing->items[i] == record)
            return true;
    return false;
}

#define NO_KERNEL "Could not find an implementation for "

bool oo_says_kernel_is_missing(const char *refusal)
{
    return strstr(refusal, NO_KERNEL) != NULL;
}

/* Other refusals that name it, as of a wrong attribute, are faults of the model. */
static bool says_it_lacks(oo_arena *arena, const char *refusal, const oo_operator *record)
{
    const char *name = record->name;
    return strstr(refusal,
                  oo_format(arena, "%s:%s(-1) is not a registered", record->domain, name)) ||
           strstr(refusal, oo_format(arena, "No Op registered for %s with", name)) ||
           strstr(refusal, oo_format(arena, NO_KERNEL "%s(", name));
}

static bool may_decompose(const oo_operator *record)
{
    return (!record->id && record->versions) ||
           (record->declaration && record->declaration->decompositions.count);
}

static bool learn(oo_ctx *ctx, oo_missing_operators *missing, const char *refusal,
                  const oo_operator *record)
{
    if (!may_decompose(record) || is_listed(missing, record) ||
        !says_it_lacks(ctx->arena, refusal, record))
        return false;
    OO_PUSH(ctx->arena, missing, record);
    return true;
}

bool oo_learn_missing_operator(oo_ctx *ctx, oo_missing_operators *missing, const char *refusal)
{
    for (int i = 0; oo_declared_operator(ctx, i); i++)
        if (learn(ctx, missing, refusal, oo_declared_operator(ctx, i)))
            return true;
    for (int i = 0; oo_runtime_operator(i); i++) {
        const oo_operator *own = oo_runtime_operator(i);
        if (learn(ctx, missing, refusal, oo_find_operator(ctx, own->domain, own->name)))
            return true;
    }
    return false;
}

void oo_learn_declared_operators(oo_ctx *ctx, oo_missing_operators *missing)
{
    const oo_operator *record;
    for (int i = 0; (record = oo_declared_operator(ctx, i)); i++)
        if (may_decompose(record) && !is_listed(missing, record))
            OO_PUSH(ctx->arena, missing, record);
}

static void learn_gpu_forms(oo_graph *graph, void *argument)
{
    oo_missing_operators *missing = argument;
    OO_FOR_EACH_NODE (node, graph)
        if (oo_is_gpu_form(node) && !is_listed(missing, oo_operator_of(node)))
            OO_PUSH(oo_node_ctx(node)->arena, missing, oo_operator_of(node));
}

void oo_learn_gpu_forms(oo_model *model, oo_missing_operators *missing)
{
    oo_visit_model(model, learn_gpu_forms, missing);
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
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= may_decompose(oo_operator_of(node));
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

static void add_rules(oo_arena *arena, oo_rule_list *to, const oo_rule_list *rules)
{
    for (int i = 0; i < rules->count; i++)
        OO_PUSH(arena, to, rules->items[i]);
}

/* The user's, and then the built-in ones. */
static const oo_rule_group *decompositions_of(oo_session *session,
                                              const oo_missing_operators *missing)
{
    oo_ctx *ctx = session->ctx;
    oo_rule_group *group = OO_NEW(ctx->arena, oo_rule_group);
    oo_rule_list *rules = &group->by_root[OO_OP_UNKNOWN];
    for (int i = 0; i < missing->count; i++)
        if (missing->items[i]->declaration)
            add_rules(ctx->arena, rules, &missing->items[i]->declaration->decompositions);
    oo_run run = {.ctx = ctx, .session = session};
    add_rules(ctx->arena, rules, oo_rules_for(oo_rules_of(&run, "decompose"), OO_OP_UNKNOWN));
    return group;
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
    oo_target_pause pause;
    oo_pause_target(ctx, &pause);
    oo_session *session = oo_session_new(ctx);
    if (s.found_in_function)
        oo_run_pipeline(session, oo_parse_pipeline(session, "inline"), copy);
    oo_infer_sizes_anew(copy);

    const oo_rule_group *group = decompositions_of(session, missing);
    oo_rewrite_graph(&(oo_rewriter){.rules = group,
                                    .allowed = OO_DECOMPOSITION_FLAGS,
                                    .lowers = true,
                                    .accept = accepts,
                                    .user = &s},
                     copy->graph);
    oo_visit_graphs(copy->graph, remove_dead, &s);
    if (copy->needed_opset > oo_graph_opset(copy->graph))
        oo_convert_opset(copy, copy->needed_opset);
    oo_cleanup_run(ctx, &pause.cleanup);
    return copy;
}
