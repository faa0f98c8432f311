/* No rule reaches into functions, old opsets or blocked layouts, so those go first. */
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/decompose/unblocking.h"
#include "passes/lower/inline.h"
#include "passes/lower/legalize/legalizer.h"

typedef struct {
    const oo_run *run;
    oo_function_set supported, unsupported; /* in some call */
    bool has_legacy_node, has_blocked_node;
} survey;

static void sort_calls(oo_graph *graph, void *user)
{
    survey *s = user;
    OO_FOR_EACH_NODE (node, graph) {
        oo_function *callee = oo_callee(node);
        if (callee)
            oo_function_set_add(oo_why_illegal(s->run, s->run->scratch, node) ? &s->unsupported
                                                                              : &s->supported,
                                callee);
    }
}

/* A function that the back end has as an operator stays. */
static void inline_unsupported_functions(oo_run *run)
{
    oo_model *model = run->model;
    survey s = {run, oo_function_set_new(run->scratch),
                .unsupported = oo_function_set_new(run->scratch)};
    oo_visit_graphs(model->graph, sort_calls, &s);
    for (int i = 0; i < s.unsupported.list.count; i++)
        oo_visit_function(s.unsupported.list.items[i], sort_calls, &s);
    oo_function_set keep = oo_function_set_new(run->scratch);
    for (int i = 0; i < s.supported.list.count; i++)
        if (!oo_function_set_has(&s.unsupported, s.supported.list.items[i]))
            oo_function_set_add(&keep, s.supported.list.items[i]);
    oo_inline_functions(run, &keep);
    oo_infer_model(model);
}

static void find_unreachable_nodes(oo_graph *graph, void *user)
{
    survey *s = user;
    OO_FOR_EACH_NODE (node, graph) {
        bool is_legacy = !node->op && node->schema;
        if ((is_legacy || oo_is_blocked_operator(node)) &&
            oo_why_illegal(s->run, s->run->scratch, node))
            *(is_legacy ? &s->has_legacy_node : &s->has_blocked_node) = true;
    }
}

void oo_expose_to_rules(oo_run *run)
{
    if (run->model->functions.count)
        inline_unsupported_functions(run);
    survey s = {.run = run};
    oo_visit_graphs(run->model->graph, find_unreachable_nodes, &s);
    if (s.has_legacy_node)
        oo_leave_legacy_opset(run);
    if (s.has_blocked_node)
        oo_unblock_channels(run, 0);
}
