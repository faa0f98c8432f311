#include "passes/autodiff/gradients/body_replay.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "passes/analysis/used_functions.h"

typedef struct {
    oo_function_set callees;
    const oo_node *found;
} random_search;

static void search_node(random_search *search, const oo_node *node)
{
    oo_function *callee = node->op == OO_OP_UNKNOWN ? oo_callee(node) : NULL;
    if (callee) {
        oo_function_set_add(&search->callees, callee);
    } else if (!search->found && oo_node_is_random(node)) {
        search->found = node;
    } else if (node->schema && !node->has_subgraphs && !search->found) {
        oo_node resolved = *node; /* one that takes an attribute from its caller has no `op` */
        resolved.op = node->schema->op;
        search->found = oo_node_is_pure(&resolved) ? NULL : node;
    }
}

static void search_graph(oo_graph *graph, void *search)
{
    OO_FOR_EACH_NODE (node, graph)
        search_node(search, node);
}

/* The node, or one in its subgraphs or the functions it calls, that draws random numbers. */
static const oo_node *random_part(oo_arena *arena, const oo_node *node)
{
    random_search search = {.callees = oo_function_set_new(arena)};
    search_node(&search, node);
    OO_FOR_EACH_SUBGRAPH (subgraph, node)
        oo_visit_graphs(subgraph, search_graph, &search);
    for (int i = 0; i < search.callees.list.count; i++)
        oo_visit_function(search.callees.list.items[i], search_graph, &search);
    return search.found;
}

oo_replay oo_replay_new(oo_backward *step, oo_graph *forward, oo_builder *b)
{
    b->graph->owner->name = oo_graph_place(b->scratch, forward); /* for errors in the copy */
    return (oo_replay){
        .step = step, .forward = forward, .b = b, .cloner = oo_cloner_new(b->scratch)};
}

oo_value *oo_replay_blank(oo_replay *replay, const oo_type *type)
{
    oo_value *value = oo_value_new(replay->b->graph, NULL);
    oo_record_only_type(value, oo_type_outside(replay->b->ctx, type, replay->forward));
    return value;
}

static void rebind(oo_replay *replay, oo_value *original, oo_value *value)
{
    oo_value *copy = oo_clone_lookup(&replay->cloner, original);
    if (copy != original)
        OO_FOR_EACH_USE (use, copy)
            oo_redirect_use(use, value);
    oo_clone_bind(&replay->cloner, original, value);
}

oo_value *oo_replay_stand_in(oo_replay *replay, oo_value *original, const oo_type *type)
{
    oo_value *value = oo_replay_blank(replay, type);
    value->name = original->name;
    rebind(replay, original, value);
    OO_PUSH(replay->b->scratch, &replay->stand_ins, (oo_stand_in){original, value});
    return value;
}

/* The same scaling, under the mask that the forward pass drew. */
static void replay_dropout(oo_replay *replay, oo_node *original, oo_node *copy)
{
    oo_builder *b = replay->b;
    oo_value *drawn = oo_ensure_output(original, 1);
    oo_infer_node(original);
    oo_value *mask = oo_replay_stand_in(replay, drawn, drawn->type);
    if (!oo_result(original, 0))
        return;
    b->before = copy;
    oo_value *x = oo_input(copy, 0);
    oo_assume_shape(mask, x);
    oo_value *ratio = oo_input(copy, 1) ? oo_input(copy, 1) : oo_build_scalar_like(b, 0.5, x);
    oo_value *dropped = OO_EMIT(b, Mul, oo_build_cast_like(b, ratio, x),
                                oo_build_cast_like(b, oo_input(copy, 2), x));
    oo_value *scaled = OO_EMIT(b, Div, x, OO_EMIT(b, Sub, oo_build_scalar_like(b, 1, x), dropped));
    rebind(replay, original->outputs[0],
           OO_EMIT(b, Where, mask, scaled, oo_build_scalar_like(b, 0, x)));
    b->before = NULL;
}

/* No gradient passes through a generator, or through results that are no floats. */
static bool results_suffice(const oo_node *node, const oo_node *random)
{
    for (int i = 0; node != random && i < node->output_count; i++)
        if (node->outputs[i] && oo_carries_gradient(node->outputs[i]))
            return false;
    return true;
}

static void keep_random_numbers(oo_replay *replay, oo_node *original, oo_node *copy)
{
    const oo_node *random = random_part(replay->b->scratch, original);
    if (random && original->op == OO_OP_Dropout) {
        replay_dropout(replay, original, copy);
    } else if (random && results_suffice(original, random)) {
        for (int i = 0; i < original->output_count; i++)
            if (original->outputs[i])
                oo_replay_stand_in(replay, original->outputs[i], original->outputs[i]->type);
    }
}

void oo_replay_copy(oo_replay *replay)
{
    oo_graph *graph = replay->b->graph;
    oo_node *last = graph->last;
    oo_clone_body(&replay->cloner, replay->forward, graph, NULL);
    OO_FOR_EACH_INITIALIZER (value, graph)
        oo_infer_source(value);
    oo_node *copy = last ? last->next : graph->first;
    OO_FOR_EACH_NODE (original, replay->forward) {
        oo_infer_node(copy);
        keep_random_numbers(replay, original, copy);
        copy = copy->next;
    }
    replay->tape = oo_tape_inside(replay->step->tape, replay->b);
}

oo_value *oo_replay_output(const oo_replay *replay, int index)
{
    return oo_clone_lookup(&replay->cloner, replay->forward->outputs.items[index]->use.value);
}

bool oo_replay_prune(oo_replay *replay)
{
    oo_builder *b = replay->b;
    const oo_node *random = NULL;
    OO_FOR_EACH_NODE_REVERSED (node, b->graph) {
        if (node->output_count == 0 || oo_node_is_dead(node))
            oo_node_remove(node);
        else if (!random)
            random = random_part(b->scratch, node);
        oo_make_stale(node);
    }
    OO_FOR_EACH_INITIALIZER (value, b->graph)
        oo_prune_value(value);
    if (random)
        replay->step->why_not =
            oo_format(b->scratch,
                      "%s would draw new random numbers in the backward pass; they are kept only "
                      "one level of control flow deep, and not inside functions",
                      oo_node_label(b->scratch, random));
    return !random;
}
