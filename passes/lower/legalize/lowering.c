/* Lowering every unsupported node, in the opset that the model has. */
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"
#include "passes/analysis/support.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/manager/exact_option.h"
#include "passes/manager/operator_options.h"
#include "passes/manager/session.h"

extern const oo_pass oo_pass_cse, oo_pass_dce, oo_pass_fold, oo_pass_lift_constants;

enum {
    MOST_SWEEPS = 8
};

const char *oo_why_illegal(const oo_run *run, oo_arena *arena, oo_node *node)
{
    if (!oo_argument_at(run, "ops", 0))
        return oo_why_unsupported(arena, node);
    if (!oo_option_names_operator(run, "ops", node))
        return "ops= does not name it";
    return run->ctx->target->is_chosen ? oo_why_unsupported(arena, node) : NULL;
}

bool oo_is_too_new(const oo_node *node)
{
    return node->schema && !node->domain && node->schema->since > oo_graph_opset(node->graph);
}

static bool lower_if_illegal(oo_legalizer *l, oo_node *node)
{
    oo_arena *arena = oo_arena_open(l->run->ctx);
    bool is_illegal = oo_why_illegal(l->run, arena, node) != NULL;
    /* A condition takes for a constant what inference knows, but a runtime does not. */
    bool may_need_constants = !is_illegal && oo_has_further_conditions(arena, node);
    oo_arena_close(arena);
    if (may_need_constants)
        return oo_fold_operands(l->run, node, true);
    if (is_illegal && oo_node_is_dead(node)) {
        oo_remove_and_prune(node);
        return true;
    }
    return is_illegal && oo_lower_node(l, node);
}

/* A node is visited before its subgraphs, which it may dissolve, and after a change the sweep goes
 * back to the new nodes. */
static void sweep(oo_legalizer *l, oo_graph *graph, bool (*change)(oo_legalizer *, oo_node *))
{
    for (oo_node *node = graph->first; node;) {
        if (node->stale)
            oo_infer_node(node);
        oo_node *previous = node->previous;
        if (change(l, node)) {
            if (previous && previous->removed)
                previous = oo_previous_node(previous);
            node = previous ? previous->next : graph->first;
            continue;
        }
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            sweep(l, subgraph, change);
        node = node->next;
    }
}

static bool fuse_if_used(oo_legalizer *l, oo_node *node)
{
    return !oo_node_is_dead(node) && oo_fuse_for_target(l, node);
}

static void lower_all(oo_legalizer *l)
{
    oo_model *model = l->run->model;
    uint64_t edits = model->edits - 1;
    for (int i = 0; i < MOST_SWEEPS && model->edits != edits; i++) {
        edits = model->edits;
        oo_infer_model(model);
        sweep(l, model->graph, fuse_if_used);
        sweep(l, model->graph, lower_if_illegal);
    }
}

void oo_run_and_infer(oo_run *run, const oo_pass *pass)
{
    oo_run_part(run, pass, NULL, 0);
    oo_infer_model(run->model);
}

static oo_legalizer start_attempt(oo_run *run)
{
    oo_arena *arena = run->scratch;
    oo_legalizer l = {run,
                      arena,
                      .forms.arena = arena,
                      .families.arena = arena,
                      .efforts.arena = arena,
                      .promises.arena = arena,
                      .blockers.arena = arena};
    const char *groups[] = {run->ctx->target->rule_group, "decompose", "legalize", "convert-opset"};
    for (int i = 0; i < OO_COUNT(groups); i++)
        OO_PUSH(arena, &l.groups, oo_rules_of(run, groups[i]));
    unsigned lossy = oo_option_bool(run, "lossy", false) ? OO_RULE_LOSSY : 0;
    l.rewriter = oo_rewriter_for(run, l.groups.items[1], oo_allowed_rules(run) | lossy);
    l.rewriter.lowers = true;
    l.rewriter.substitutes = oo_rules_of(run, "convert-opset");
    return l;
}

/* None of the cleaning passes makes an operator that was not there. But folding can bring a node
 * into a form that the target lacks, so lowering has the last word. */
oo_leftovers oo_lower_and_clean(oo_run *run)
{
    oo_legalizer attempt = start_attempt(run), *l = &attempt;
    uint64_t edits = run->model->edits;
    lower_all(l);
    if (run->model->edits != edits) {
        oo_keep_forced_sizes(run->model); /* the parts may accept more than their operator did */
        oo_run_and_infer(run, &oo_pass_lift_constants);
        oo_run_and_infer(run, &oo_pass_fold);
        oo_run_and_infer(run, &oo_pass_cse);
        oo_run_and_infer(run, &oo_pass_dce);
        l->promises = (oo_map){.arena = l->arena};
        lower_all(l);
    }
    return oo_find_leftovers(l);
}
