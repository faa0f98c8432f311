/* Merges neighbouring operators into one. The rules are in patterns/rules/fuse/. */
#include "passes/exactness.h"
#include "passes/rules.h"

static void apply_rules(oo_run *run, unsigned allowed)
{
    oo_apply_rules(run, "fuse", allowed);
}

static void fuse(oo_run *run)
{
    oo_run_with_exactness(run, apply_rules);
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
    .rules = (const char *const[]){NULL},
};
