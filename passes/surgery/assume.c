/* Lets the user vouch for what the graph does not prove about its sizes. */
#include <string.h>

#include "base/names.h"
#include "ir/infer/sizes.h"
#include "passes/manager/pass.h"

static oo_names declared_names(const oo_run *run)
{
    oo_names names = {0};
    const oo_values *inputs = &run->model->graph->inputs;
    for (int i = 0; i < inputs->count; i++) {
        const oo_type *type = inputs->items[i]->input->type;
        for (int axis = 0; type && axis < type->rank; axis++)
            if (oo_dim_text(run->ctx, type->dims[axis]))
                OO_PUSH(run->scratch, &names, oo_dim_text(run->ctx, type->dims[axis]));
    }
    return names;
}

static void assume(oo_run *run)
{
    if (run->argument_count == 0)
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "assume needs an option, such as equal=* or nonzero=batch");
    oo_names names = declared_names(run);
    for (int i = 0; i < run->argument_count; i++) {
        oo_argument argument = run->arguments[i];
        oo_assumption what =
            strcmp(argument.key, "equal") == 0 ? OO_ASSUME_EQUAL : OO_ASSUME_NONZERO;
        if (!argument.quoted && strcmp(argument.text, "*") == 0) {
            oo_assume(run->model, what, NULL);
            continue;
        }
        bool *chosen = OO_NEW_ARRAY(run->scratch, bool, names.count);
        argument.is_integer = false; /* sizes have no index */
        oo_select(run, &argument, "dimension", names.items, names.count, chosen);
        for (int j = 0; j < names.count; j++)
            if (chosen[j])
                oo_assume(run->model, what, names.items[j]);
    }
}

static const oo_option options[] = {
    {"equal", OO_OPTION_NAME, "input dimensions with this name are equal", .repeats = true},
    {"nonzero", OO_OPTION_NAME, "input dimensions with this name are never zero", .repeats = true},
    {0},
};

const oo_pass oo_pass_assume = {
    .name = "assume",
    .summary = "tell the later passes what you know about dynamic sizes",
    .details =
        "By default two axes with one name may differ, and a dynamic size may be zero.\n"
        "equal=* believes every name and formula that the model declares. nonzero=* covers\n"
        "computed sizes too, and turns on the rules marked nonzero. The result is right only\n"
        "for inputs that keep the promise.",
    .options = options,
    .run = assume,
};
