/* Runs the cleaning passes until none of them finds anything to do. */
#include <string.h>

#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/manager/exact_option.h"
#include "passes/manager/rule_groups.h"

enum {
    MAX_ROUNDS = 64
};

extern const oo_pass oo_pass_inline, oo_pass_dce, oo_pass_lift_constants, oo_pass_eliminate_casts,
    oo_pass_fold, oo_pass_cse, oo_pass_canonicalize, oo_pass_fuse;

/* Each prepares for those after it, so most of the work is done in the first round. */
static const oo_pass *const passes[] = {
    &oo_pass_inline, &oo_pass_dce, &oo_pass_lift_constants, &oo_pass_eliminate_casts,
    &oo_pass_fold,   &oo_pass_cse, &oo_pass_canonicalize,   &oo_pass_fuse,
};

typedef struct {
    const oo_pass *pass;
    OO_VEC(oo_argument) arguments;
    bool idle; /* it has nothing to do on the model as it is */
} part;

typedef OO_VEC(part) parts;

static bool has_option(const oo_pass *pass, const char *name)
{
    for (const oo_option *option = pass->options; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

static part prepare_part(oo_run *run, const oo_pass *pass, oo_names *known)
{
    part result = {.pass = pass};
    if (oo_argument_at(run, "exact", 0) && has_option(pass, "exact"))
        OO_PUSH(run->scratch, &result.arguments, *oo_argument_at(run, "exact", 0));
    if (!oo_argument_at(run, "skip", 0))
        return result;
    OO_PUSH(run->scratch, known, pass->name);
    oo_names rules = oo_skippable_rules(run, pass);
    for (int i = 0; i < rules.count; i++) {
        oo_argument skip = {
            .key = "skip", .text = rules.items[i], .quoted = true, .item_count = -1};
        OO_PUSH(run->scratch, known, skip.text);
        if (oo_is_skipped(run, skip.text))
            OO_PUSH(run->scratch, &result.arguments, skip);
    }
    return result;
}

static parts choose_parts(oo_run *run)
{
    parts chosen = {0};
    oo_names known = {0};
    for (int i = 0; i < OO_COUNT(passes); i++) {
        part next = prepare_part(run, passes[i], &known);
        if (!oo_is_skipped(run, next.pass->name))
            OO_PUSH(run->scratch, &chosen, next);
    }
    oo_check_skipped_names(run, "part or rule", known.items, known.count);
    return chosen;
}

/* These repeat by themselves until a sweep changes nothing. */
static bool settles(const oo_pass *pass)
{
    return pass == &oo_pass_fold || pass == &oo_pass_canonicalize || pass == &oo_pass_fuse;
}

static void wake_all(parts chosen)
{
    for (int i = 0; i < chosen.count; i++)
        chosen.items[i].idle = false;
}

static void run_round(oo_run *run, parts chosen)
{
    for (int i = 0; i < chosen.count; i++) {
        part *p = &chosen.items[i];
        if (p->idle)
            continue;
        uint64_t edits = run->model->edits;
        oo_run_part(run, p->pass, p->arguments.items, p->arguments.count);
        if (run->model->edits != edits)
            wake_all(chosen);
        p->idle = run->model->edits == edits || settles(p->pass);
    }
}

/* False if the rounds that are left do not suffice. */
static bool run_until_settled(oo_run *run, parts chosen, int *rounds_left)
{
    oo_model *model = run->model;
    for (; *rounds_left > 0; --*rounds_left) {
        uint64_t edits = model->edits;
        run_round(run, chosen);
        if (model->edits == edits)
            return true;
        /* What is known must come from the graph as it is now, or a second run could know more. */
        uint64_t findings = model->findings;
        oo_invalidate_inference(model);
        oo_infer_forced_sizes(model);
        if (model->findings != findings)
            wake_all(chosen);
    }
    return false;
}

static void simplify(oo_run *run)
{
    parts chosen = choose_parts(run);
    int rounds_left = MAX_ROUNDS;
    for (bool settled = true; settled;) {
        oo_arena *arena = oo_arena_open(run->ctx);
        const oo_weight_watch *watch = oo_watch_weights(arena, run->model);
        settled = run_until_settled(run, chosen, &rounds_left);
        bool marked = oo_record_weight_changes(watch, false);
        oo_arena_close(arena);
        if (settled && !marked)
            return;
        /* Unmarked, a folded constant looked like a parameter, which cse keeps apart. */
        for (int i = 0; i < chosen.count; i++)
            chosen.items[i].idle &= chosen.items[i].pass != &oo_pass_cse;
    }
    oo_warn(run->ctx, "simplify stopped at its limit of %d rounds, with the model still changing",
            MAX_ROUNDS);
}

static const oo_option options[] = {
    {"skip", OO_OPTION_NAME, "a part or a rule to leave out", .repeats = true},
    OO_EXACT_OPTION,
    {0},
};

const oo_pass oo_pass_simplify = {
    .name = "simplify",
    .summary = "make the graph as small as it can be, with the same results",
    .details = "Runs inline, dce, lift-constants, eliminate-casts, fold, cse, canonicalize and "
               "fuse until nothing changes. --stats shows the rules that fired.",
    .options = options,
    .run = simplify,
};
