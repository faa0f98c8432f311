#include "passes/analysis/used_functions.h"

#include <string.h>

oo_function_set oo_function_set_new(oo_arena *arena)
{
    return (oo_function_set){.members.arena = arena};
}

void oo_function_set_add(oo_function_set *set, oo_function *function)
{
    void **slot = oo_map_pointer_slot(&set->members, function);
    if (!*slot)
        OO_PUSH(set->members.arena, &set->list, function);
    *slot = function;
}

bool oo_function_set_has(const oo_function_set *set, const oo_function *function)
{
    return oo_map_get_pointer(&set->members, function) != NULL;
}

const char *oo_function_name(oo_arena *arena, const oo_function *function)
{
    const char *name = function->name ? function->name : "";
    return oo_is_default_domain(function->domain)
               ? name
               : oo_format(arena, "%s.%s", function->domain, name);
}

oo_function *oo_backward_function(const oo_model *model, const oo_function *function)
{
    const char *name = oo_notes_get(function->notes, OO_BACKWARD_KEY);
    if (!name)
        return NULL;
    oo_arena *scratch = oo_arena_open(model->ctx);
    char *domain = oo_strdup(scratch, name);
    oo_function *backward = oo_find_function(model, "", name, NULL);
    /* Both halves may hold dots. */
    for (char *dot = strchr(domain, '.'); dot && !backward; dot = strchr(dot + 1, '.')) {
        *dot = '\0';
        backward = oo_find_function(model, domain, dot + 1, NULL);
        *dot = '.';
    }
    oo_arena_close(scratch);
    return backward;
}

void oo_visit_function(oo_function *function, oo_graph_visitor *visit, void *argument)
{
    oo_visit_graphs(function->body, visit, argument);
    for (int i = 0; i < function->attr_defaults.count; i++) {
        const oo_attr *attr = &function->attr_defaults.items[i];
        if (attr->kind == OO_ATTR_GRAPH && attr->graph)
            oo_visit_graphs(attr->graph, visit, argument);
        for (int j = 0; attr->kind == OO_ATTR_GRAPHS && j < attr->count; j++)
            oo_visit_graphs(attr->graphs[j], visit, argument);
    }
}

/* Fields that the IR does not model, such as training_info, may hold nodes. */
static bool may_hide_nodes(const oo_model *model)
{
    return model->notes && model->notes->opaque.size > 0;
}

static void add_callees(oo_graph *graph, void *set)
{
    OO_FOR_EACH_NODE (node, graph) {
        oo_function *callee = oo_callee(node);
        if (callee)
            oo_function_set_add(set, callee);
    }
}

int oo_remove_unused_functions(oo_model *model, oo_function_set *needed)
{
    int count = model->functions.count;
    if (count == 0 || may_hide_nodes(model))
        return 0;
    oo_visit_graphs(model->graph, add_callees, needed);
    for (int i = 0; i < needed->list.count; i++) {
        oo_function *function = needed->list.items[i];
        oo_visit_function(function, add_callees, needed);
        oo_function *backward = oo_backward_function(model, function);
        if (backward)
            oo_function_set_add(needed, backward);
    }
    for (int i = count - 1; i >= 0; i--)
        if (!oo_function_set_has(needed, model->functions.items[i]))
            oo_remove_function(model, model->functions.items[i]);
    return count - model->functions.count;
}

static void add_domain(oo_map *domains, const char *domain)
{
    if (!oo_is_default_domain(domain))
        *oo_map_name_slot(domains, domain) = domains;
}

static void add_domains(oo_graph *graph, void *domains)
{
    OO_FOR_EACH_NODE (node, graph)
        add_domain(domains, node->domain);
}

int oo_remove_unused_imports(oo_model *model)
{
    oo_opsets *opsets = &model->opsets;
    if (opsets->count < 2 || may_hide_nodes(model))
        return 0;
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_map domains = {.arena = scratch};
    oo_visit_graphs(model->graph, add_domains, &domains);
    for (int i = 0; i < model->functions.count; i++) {
        add_domain(&domains, model->functions.items[i]->domain);
        oo_visit_function(model->functions.items[i], add_domains, &domains);
    }

    int kept = 0;
    for (int i = 0; i < opsets->count; i++) {
        const char *domain = opsets->items[i].domain;
        if (oo_is_default_domain(domain) || oo_map_get_name(&domains, domain))
            opsets->items[kept++] = opsets->items[i];
    }
    oo_arena_close(scratch);
    if (kept == 0)
        kept = 1; /* a model must import something */
    int removed = opsets->count - kept;
    opsets->count = kept;
    model->edits += removed;
    return removed;
}
