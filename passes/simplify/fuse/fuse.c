/* Merges neighbouring operators into one. The rules are in patterns/rules/fuse/. */
#include "passes/manager/exact_option.h"
#include "passes/manager/rule_groups.h"

static void fuse(oo_run *run)
{
    oo_apply_rules(run, "fuse", oo_allowed_rules(run));
}

static const oo_option options[] = {
    {"skip", OO_OPTION_NAME, "a rule to leave out", .repeats = true},
    OO_EXACT_OPTION,
    {0},
};

const oo_pass oo_pass_fuse = {
    .name = "fuse",
    .summary = "merge neighbouring operators into one",
    .details = "Takes padding, normalisation, scales and biases into Conv and Gemm, and finds "
               "the activations, normalisations and attention that the model's opset has as one "
               "operator. --stats shows the rules that fired.",
    .options = options,
    .run = fuse,
    .weights = OO_REWRITES_WEIGHTS,
    .rules = (const char *const[]){NULL},
};
