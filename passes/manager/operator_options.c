#include "passes/manager/operator_options.h"

#include "base/names.h"
#include "ir/graph/traits.h"
#include "ir/target/target.h"
#include "passes/analysis/used_functions.h"

bool oo_option_names_operator(const oo_run *run, const char *option, const oo_node *node)
{
    if (!oo_argument_at(run, option, 0))
        return false;
    const oo_operator *record = oo_operator_of(node);
    bool is_namesake = !node->schema && record->versions && !record->declaration &&
                       oo_op_named(NULL, record->name);
    return (!is_namesake && oo_option_names(run, option, node->op_type)) ||
           (!oo_is_default_domain(node->domain) &&
            oo_option_names(run, option, oo_full_name(run->scratch, node->domain, node->op_type)));
}

typedef struct {
    oo_arena *arena;
    oo_names names;
} name_list;

static void add_operator(name_list *list, const char *domain, const char *name)
{
    OO_PUSH(list->arena, &list->names, name);
    if (!oo_is_default_domain(domain))
        OO_PUSH(list->arena, &list->names, oo_full_name(list->arena, domain, name));
}

static void add_custom_operators(oo_graph *graph, void *list)
{
    OO_FOR_EACH_NODE (node, graph)
        if (!node->schema)
            add_operator(list, node->domain, node->op_type);
}

void oo_check_operator_names(oo_run *run, const char *option)
{
    if (!oo_argument_at(run, option, 0))
        return;
    name_list list = {.arena = run->scratch};
    const oo_operator *record = NULL;
    for (int op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++)
        add_operator(&list, oo_standard_operators[op]->domain, oo_standard_operators[op]->name);
    for (int i = 0; (record = oo_runtime_operator(i)); i++)
        add_operator(&list, record->domain, record->name);
    for (int i = 0; (record = oo_declared_operator(run->ctx, i)); i++)
        add_operator(&list, record->domain, record->name);
    for (int i = 0; i < run->model->functions.count; i++) {
        const oo_function *function = run->model->functions.items[i];
        OO_PUSH(run->scratch, &list.names, function->name);
        OO_PUSH(run->scratch, &list.names, oo_function_name(run->scratch, function));
    }
    oo_visit_model(run->model, add_custom_operators, &list);
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, list.names.count);
    for (int i = 0; oo_argument_at(run, option, i); i++) {
        oo_argument name = *oo_argument_at(run, option, i);
        name.is_integer = false; /* operators have no index */
        oo_select(run, &name, "operator or function", list.names.items, list.names.count, chosen);
    }
}
