/* Removes what does nothing, and gives what is left one short form. */
#include "passes/simplify/canonicalize/canonicalize.h"
#include "ir/infer/infer.h"
#include "passes/manager/exact_option.h"
#include "passes/manager/rule_groups.h"

const char *const oo_sweep_names[OO_SWEEP_COUNT + 1] = {
    [OO_SHARE_DIMENSION] = "share_dimension",
    [OO_REBUILD_DIMENSION] = "rebuild_dimension",
    [OO_SLICES_TO_SPLIT] = "slices_to_split",
};

/* Each sweep only ever makes the graph cheaper, so this ends. */
static void canonicalize(oo_run *run)
{
    uint64_t edits = 0;
    do {
        oo_apply_rules(run, "canonicalize", oo_allowed_rules(run));
        edits = run->model->edits;
        oo_share_dimensions(run);
        oo_infer_model(run->model);
        oo_merge_sibling_slices(run);
    } while (run->model->edits != edits);
}

static const oo_option options[] = {
    {"skip", OO_OPTION_NAME, "a rule to leave out", .repeats = true},
    OO_EXACT_OPTION,
    {0},
};

const oo_pass oo_pass_canonicalize = {
    .name = "canonicalize",
    .summary = "remove operators that do nothing, and shorten chains and shape arithmetic",
    .details = "Computes each dimension once, makes Reshape and Expand targets constant, and "
               "merges or cancels data movement. --stats shows the rules that fired.",
    .options = options,
    .run = canonicalize,
    .weights = OO_REWRITES_WEIGHTS,
    .rules = oo_sweep_names,
};
