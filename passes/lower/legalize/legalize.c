/* Rewrites until only supported operators are left, in whichever opset that can be done. */
#include "ir/graph/clone.h"
#include "ir/graph/edit.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"
#include "passes/analysis/support.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/decompose/channel_blocks.h"
#include "passes/lower/decompose/decompose.h"
#include "passes/lower/decompose/lowered_imports.h"
#include "passes/lower/decompose/unblocking.h"
#include "passes/lower/inline.h"
#include "passes/lower/legalize/full_state.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/manager/exact_option.h"
#include "passes/manager/operator_options.h"
#include "passes/manager/session.h"

#include <inttypes.h>

extern const oo_pass oo_pass_canonicalize, oo_pass_convert_opset, oo_pass_cse, oo_pass_dce,
    oo_pass_fold, oo_pass_lift_constants;

enum {
    MOST_SWEEPS = 8
};

const char *oo_why_illegal(const oo_legalizer *l, oo_arena *arena, oo_node *node)
{
    const oo_run *run = l->run;
    if (!oo_argument_at(run, "ops", 0))
        return oo_why_unsupported(arena, node);
    if (!oo_option_names_operator(run, "ops", node))
        return "ops= does not name it";
    return run->ctx->target->is_chosen ? oo_why_unsupported(arena, node) : NULL;
}

/* Lowering, in the opset that the model has. */

static bool lower_if_illegal(oo_legalizer *l, oo_node *node)
{
    oo_arena *arena = oo_arena_open(l->run->ctx);
    bool is_illegal = oo_why_illegal(l, arena, node) != NULL;
    oo_arena_close(arena);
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

static void run_part(oo_run *run, const oo_pass *pass)
{
    oo_run_part(run, pass, NULL, 0);
    oo_infer_model(run->model);
}

static oo_legalizer start_attempt(oo_run *run)
{
    oo_arena *arena = run->scratch;
    oo_legalizer l = {run, arena, .forms.arena = arena, .ceilings.arena = arena,
                      .blockers.arena = arena};
    const char *groups[] = {run->ctx->target->rule_group, "decompose", "legalize", "convert-opset"};
    for (int i = 0; i < OO_COUNT(groups); i++)
        OO_PUSH(arena, &l.groups, oo_rules_of(run, groups[i]));
    unsigned lossy = oo_option_bool(run, "lossy", false) ? OO_RULE_LOSSY : 0;
    l.rewriter = oo_rewriter_for(run, l.groups.items[1], oo_allowed_rules(run) | lossy);
    l.rewriter.lowers = true;
    return l;
}

/* None of the cleaning passes makes an operator that was not there. But folding can bring a node
 * into a form that the target lacks, so lowering has the last word. */
static oo_leftovers lower_and_clean(oo_legalizer *l)
{
    oo_run *run = l->run;
    uint64_t edits = run->model->edits;
    lower_all(l);
    if (run->model->edits != edits) {
        oo_keep_forced_sizes(run->model); /* the parts may accept more than their operator did */
        run_part(run, &oo_pass_lift_constants);
        run_part(run, &oo_pass_fold);
        run_part(run, &oo_pass_cse);
        run_part(run, &oo_pass_dce);
        l->ceilings = (oo_map){.arena = l->arena};
        lower_all(l);
    }
    return oo_find_leftovers(l);
}

/* Other opsets. */

static void convert(oo_run *run, int64_t to)
{
    oo_argument argument = {.key = "to", .is_integer = true, .integer = to, .item_count = -1};
    oo_run_part(run, &oo_pass_convert_opset, &argument, 1);
    oo_infer_model(run->model);
}

typedef struct {
    oo_run run;
    int64_t opset;
    bool lowers;
    int left;
} trial;

static void run_trial(void *argument)
{
    trial *t = argument;
    t->run.model = oo_clone_model(t->run.model);
    t->run.scratch = oo_arena_open(t->run.ctx);
    oo_infer_sizes_anew(t->run.model);
    convert(&t->run, t->opset);
    oo_legalizer l = start_attempt(&t->run);
    t->left = t->lowers ? lower_and_clean(&l).node_count : 0;
    oo_arena_close(t->run.scratch);
}

/* On a copy, and without a word. Gives the nodes that are left, or -1 if there is no conversion. */
static int try_opset(const oo_run *run, int64_t opset, bool lowers)
{
    oo_ctx *ctx = run->ctx;
    oo_session *session = run->session, before = *session;
    void (*on_warning)(void *, const oo_diagnostic *) = ctx->on_warning;
    session->tally = (oo_tally){.rule_count_index.arena = ctx->arena};
    session->after_change = NULL;
    ctx->on_warning = NULL;
    trial t = {*run, opset, lowers, 0};
    oo_status status = oo_protect(ctx, run_trial, &t);
    session->tally = before.tally;
    session->after_change = before.after_change;
    ctx->on_warning = on_warning;
    if (status != OO_OK && status != OO_ERROR_PASS)
        oo_raise(ctx, ctx->error);
    return status == OO_OK ? t.left : -1;
}

static int64_t nearest_allowed(const oo_target *target, int64_t opset)
{
    int64_t first =
        target->first_opset > OO_OLDEST_TARGET_OPSET ? target->first_opset : OO_OLDEST_TARGET_OPSET;
    if (opset < target->first_opset)
        return first;
    return opset > target->last_opset ? target->last_opset : opset;
}

/* The nearest of those in which the fewest nodes are left; the model's own if none is better. */
static int64_t best_opset(const oo_run *run, uint64_t candidates, int left)
{
    int64_t own = oo_graph_opset(run->model->graph), best = own;
    for (int64_t step = 2; left && step < 2 * OO_NEWEST_OPSET; step++) {
        int64_t opset = step % 2 ? own - step / 2 : own + step / 2;
        if (opset < OO_OLDEST_TARGET_OPSET || opset > OO_NEWEST_OPSET ||
            !(candidates >> opset & 1) || nearest_allowed(run->ctx->target, opset) != opset)
            continue;
        int count = try_opset(run, opset, true);
        if (count >= 0 && count < left) {
            left = count;
            best = opset;
        }
    }
    return best;
}

static oo_leftovers lower_in(oo_run *run, int64_t opset, uint64_t *other_opsets)
{
    if (opset != oo_graph_opset(run->model->graph))
        convert(run, opset);
    oo_legalizer l = start_attempt(run);
    oo_leftovers left = lower_and_clean(&l);
    *other_opsets = l.other_opsets;
    return left;
}

static oo_leftovers lower_in_best_opset(oo_run *run)
{
    int64_t own = oo_graph_opset(run->model->graph);
    int64_t allowed = own ? nearest_allowed(run->ctx->target, own) : own;
    uint64_t others = 0;
    /* What stops the conversion may be a node that a rule can lower, or one of several to list. */
    if (allowed != own && try_opset(run, allowed, false) < 0) {
        oo_leftovers left = lower_in(run, own, &others);
        if (left.node_count)
            return left;
    }
    oo_leftovers left = lower_in(run, allowed, &others);
    int64_t best = best_opset(run, others, left.node_count);
    if (best != allowed)
        left = lower_in(run, best, &others);
    if (best != own)
        oo_report(run, "legalize: moved from opset %" PRId64 " to %" PRId64, own, best);
    return left;
}

/* The model as a whole. */

typedef struct {
    oo_legalizer l;
    bool has_legacy_node, has_blocked_node;
} survey;

static void find_unreachable_nodes(oo_graph *graph, void *user)
{
    survey *s = user;
    OO_FOR_EACH_NODE (node, graph) {
        bool is_legacy = !node->op && node->schema;
        if ((is_legacy || oo_is_blocked_operator(node)) && oo_why_illegal(&s->l, s->l.arena, node))
            *(is_legacy ? &s->has_legacy_node : &s->has_blocked_node) = true;
    }
}

/* No rule reaches into functions, old opsets or blocked layouts. */
static void prepare(oo_run *run)
{
    oo_model *model = run->model;
    if (model->functions.count) {
        oo_function_set keep = oo_function_set_new(run->scratch);
        oo_inline_functions(run, &keep);
        oo_infer_model(model);
    }
    survey s = {.l = {.run = run, .arena = run->scratch}};
    oo_visit_graphs(model->graph, find_unreachable_nodes, &s);
    if (s.has_legacy_node)
        oo_leave_legacy_opset(run);
    if (s.has_blocked_node)
        oo_unblock_channels(run, 0);
}

static void keep_defaults_apart(oo_run *run)
{
    oo_model *model = run->model;
    if (!model->has_signature || !oo_target_has(run->ctx, OO_QUIRK_defaults_cannot_be_fed))
        return;
    model->keeps_defaults_apart = true;
    if (!oo_give_state_full_shapes(run->scratch, model))
        return;
    run_part(run, &oo_pass_fold);
    run_part(run, &oo_pass_canonicalize);
    run_part(run, &oo_pass_dce);
}

static void suit_importer(oo_run *run)
{
    if (oo_target_has(run->ctx, OO_QUIRK_scan_outputs_cannot_be_read))
        oo_separate_scan_outputs(run);
    if (oo_target_has(run->ctx, OO_QUIRK_sizes_are_symbols))
        oo_suit_symbolic_sizes(run);
    if (oo_target_has(run->ctx, OO_QUIRK_nodes_are_named_after_values))
        oo_name_nodes_apart(run);
}

static void lower_ir_version(oo_run *run)
{
    oo_model *model = run->model;
    const oo_target *target = run->ctx->target;
    if (model->ir_version <= target->newest_ir_version)
        return;
    int64_t oldest = oo_oldest_ir_version(model);
    if (oldest > target->newest_ir_version)
        oo_fail(run->ctx, OO_ERROR_PASS,
                "the model needs IR version %" PRId64 ", and %s stops at %" PRId64, oldest,
                target->name, target->newest_ir_version);
    model->ir_version = target->newest_ir_version;
    model->edits++;
}

static void report(oo_run *run, oo_leftovers left)
{
    const oo_target *target = run->ctx->target;
    const char *set = target->is_chosen               ? target->name
                      : oo_argument_at(run, "ops", 0) ? "ops="
                                                      : "the standard";
    if (!left.node_count) {
        oo_report(run, "legalize: every node is supported by %s%s%s", set,
                  target->release ? " " : "", target->release ? target->release : "");
        return;
    }
    const char *message =
        oo_format(run->scratch, "legalize: %d %s not supported by %s", left.node_count,
                  left.node_count == 1 ? "node is" : "nodes are", set);
    if (oo_option_bool(run, "partial", false)) {
        oo_report(run, "%s", message);
        for (int i = 0; i < left.lines.count; i++)
            oo_report(run, "legalize: %s", left.lines.items[i]);
        return;
    }
    oo_buffer lines = {.arena = run->scratch};
    for (int i = 0; i < left.lines.count; i++)
        oo_appendf(&lines, "%s%s", i ? "\n" : "", left.lines.items[i]);
    oo_raise(run->ctx, (oo_diagnostic){
                           .status = OO_ERROR_PASS,
                           .message = message,
                           .why = oo_buffer_text(&lines),
                           .hint = "many rules need fixed sizes, which set-shapes gives; a target "
                                   "file can add operators and rules",
                       });
}

static void legalize(oo_run *run)
{
    oo_check_operator_names(run, "ops");
    oo_opsets lowered_imports = oo_imports_of_lowered_domains(run->scratch, run->model);
    prepare(run);
    keep_defaults_apart(run);
    oo_leftovers left = lower_in_best_opset(run);
    report(run, left);
    suit_importer(run);
    oo_drop_unused_imports(run->model, lowered_imports);
    lower_ir_version(run);
}

const oo_pass oo_pass_legalize = {
    .name = "legalize",
    .summary = "rewrite until only supported operators are left",
    .details =
        "It searches the target's rules, the decompositions and other opsets for the cheapest "
        "way into the supported set. If there is none, it fails and lists all that remains; "
        "--dry-run gives that answer without writing. With --target, it ends every pipeline.",
    .options =
        (const oo_option[]){
            {.name = "ops",
             .kind = OO_OPTION_NAME,
             .repeats = true,
             .summary = "a supported operator (default: the target's)"},
            {.name = "partial",
             .kind = OO_OPTION_BOOL,
             .summary = "leave what cannot be lowered, and list it in the summary"},
            {.name = "lossy", .kind = OO_OPTION_BOOL, .summary = "use rules marked lossy too"},
            {0},
        },
    .run = legalize,
    .weights = OO_REWRITES_WEIGHTS,
};
