/* Lowering in the nearest opset that the target allows, or in another if that leaves less. */
#include "ir/graph/clone.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "ir/target/target.h"
#include "passes/lower/convert_opset/conversion.h"
#include "passes/lower/legalize/legalizer.h"
#include "passes/manager/session.h"

#include <inttypes.h>

extern const oo_pass oo_pass_convert_opset;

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
    t->left = t->lowers ? oo_lower_and_clean(&t->run).node_count : 0;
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

static oo_leftovers lower_in(oo_run *run, int64_t opset)
{
    if (opset != oo_graph_opset(run->model->graph))
        convert(run, opset);
    return oo_lower_and_clean(run);
}

oo_leftovers oo_lower_in_best_opset(oo_run *run)
{
    int64_t own = oo_graph_opset(run->model->graph);
    int64_t allowed = own ? nearest_allowed(run->ctx->target, own) : own;
    /* What stops the conversion may be a node that a rule can lower, or one of several to list. */
    if (allowed != own && try_opset(run, allowed, false) < 0) {
        oo_leftovers left = lower_in(run, own);
        if (left.node_count)
            return left;
    }
    oo_leftovers left = lower_in(run, allowed);
    int64_t best = best_opset(run, left.other_opsets, left.node_count);
    if (best != allowed)
        left = lower_in(run, best);
    if (best != own)
        oo_report(run, "legalize: moved from opset %" PRId64 " to %" PRId64, own, best);
    return left;
}
