/* Calls of local functions. The body is inferred in place with the arguments' facts, and wiped
 * afterwards, since they hold for this call alone. */
#include "ir/graph/clone.h"
#include "ir/infer/inference.h"

static void resolve_attrs(oo_inference *inference, const oo_node *node, oo_node *copy)
{
    const oo_call_frame *frame = inference->frame;
    copy->attrs = OO_NEW_ARRAY(inference->scratch, oo_attr, node->attr_count);
    copy->attr_count = 0;
    for (int i = 0; i < node->attr_count; i++) {
        const oo_attr *attr = &node->attrs[i];
        const oo_attr *given =
            attr->reference ? oo_referenced_attr(frame->call, frame->function, attr->reference)
                            : attr;
        if (!given)
            continue;
        /* A graph from the caller belongs to another scope, so that reference stays open. */
        bool graph = given->kind == OO_ATTR_GRAPH || given->kind == OO_ATTR_GRAPHS;
        copy->attrs[copy->attr_count] = graph ? *attr : *given;
        copy->attrs[copy->attr_count++].name = attr->name;
    }
}

const oo_node *oo_node_in_call(oo_inference *inference, const oo_node *node)
{
    if (!inference->frame)
        return node;
    oo_node *copy = oo_memdup(inference->scratch, node, sizeof *node);
    resolve_attrs(inference, node, copy);
    copy->inputs = OO_NEW_ARRAY(inference->scratch, oo_use, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (!oo_map_get_pointer(&inference->frame->omitted, node->inputs[i].value))
            copy->inputs[i].value = node->inputs[i].value;
    oo_node_resolve(copy);
    return copy;
}

static void forget(oo_value *value)
{
    if (!value)
        return;
    value->type = NULL;
    value->known = NULL;
    value->contents = NULL;
}

static void wipe(oo_graph *graph, void *unused)
{
    (void)unused;
    for (int i = 0; i < graph->inputs.count; i++)
        forget(graph->inputs.items[i]);
    for (oo_node *node = graph->first; node; node = node->next) {
        oo_make_stale(node);
        for (int i = 0; i < node->output_count; i++)
            forget(node->outputs[i]);
    }
}

static bool may_enter(const oo_site *site, const oo_function *function)
{
    const oo_inference *inference = site->inference;
    if (oo_graph_function(site->node->graph) == function)
        return false;
    for (const oo_call_frame *frame = inference->frame; frame; frame = frame->caller)
        if (frame->function == function)
            return false;
    return inference->call_budget > 0 && inference->depth < OO_MAX_NESTING;
}

void oo_infer_call(oo_site *site, const oo_function *function)
{
    if (!may_enter(site, function))
        return;
    oo_inference *inference = site->inference;
    oo_graph *body = function->body;
    oo_call_frame frame = {site->node, function, {.arena = site->scratch}, inference->frame};
    oo_visit_graphs(body, wipe, NULL);
    for (int i = 0; i < body->inputs.count; i++) {
        oo_value *formal = body->inputs.items[i];
        const oo_value *argument = oo_input(site->node, i);
        if (!argument) {
            *oo_map_pointer_slot(&frame.omitted, formal) = formal;
            continue;
        }
        formal->type = argument->type;
        formal->known = argument->known;
        formal->contents = argument->contents;
    }
    inference->frame = &frame;
    oo_infer_graph(inference, body);
    inference->frame = frame.caller;
    for (int i = 0; i < site->node->output_count; i++)
        oo_yield_graph_output(site, i, body, i);
    oo_visit_graphs(body, wipe, NULL);
}
