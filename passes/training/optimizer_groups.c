#include "passes/training/optimizer_groups.h"

#include "base/strings.h"
#include "passes/analysis/weights/module_names.h"

#include <float.h>
#include <math.h>

typedef struct {
    oo_run *run;
    oo_trained_parameters trained;
    /* Each parameter's own name, and then what the module may call some; and whose each is. */
    oo_names names;
    OO_VEC(int) owners;
} parameter_names;

typedef struct {
    oo_buffer globs;
    bool *members; /* by the index of the original, where a weight has tied copies */
    const oo_argument *lr, *decay;
} group;

double oo_checked_setting(const oo_run *run, const oo_argument *argument, double limit)
{
    if (!(argument->number >= 0 && argument->number < limit))
        oo_fail(run->ctx, OO_ERROR_USAGE, "optimizer: %s=%s must be at least 0 and %s",
                argument->key, argument->text, limit == 1 ? "below 1" : "finite");
    return argument->number;
}

static void add_name(parameter_names *known, int owner, const char *name)
{
    OO_PUSH(known->run->scratch, &known->names, name);
    OO_PUSH(known->run->scratch, &known->owners, known->trained.items[owner].original);
}

static parameter_names list_names(oo_run *run, oo_trained_parameters trained)
{
    parameter_names known = {.run = run, .trained = trained};
    for (int i = 0; i < trained.count; i++)
        add_name(&known, i, trained.items[i].parameter->name);
    if (!oo_argument_at(run, "group", 0) && !oo_argument_at(run, "no-decay", 0))
        return known;
    oo_module module = oo_exported_module(run->scratch, run->model);
    for (int i = 0; i < trained.count; i++) {
        oo_names others = oo_module_names_of(&module, trained.items[i].parameter);
        for (int k = 0; k < others.count; k++)
            add_name(&known, i, others.items[k]);
    }
    return known;
}

static void select_members(const parameter_names *known, const oo_argument *argument, bool *members)
{
    int count = argument->is_integer ? known->trained.count : known->names.count;
    bool *named = OO_NEW_ARRAY(known->run->scratch, bool, count);
    oo_select(known->run, argument, "trained parameter", known->names.items, count, named);
    for (int i = 0; i < count; i++)
        members[known->owners.items[i]] |= named[i];
}

static group new_group(const parameter_names *known)
{
    oo_arena *arena = known->run->scratch;
    return (group){.globs = {.arena = arena},
                   .members = OO_NEW_ARRAY(arena, bool, known->trained.count)};
}

static void set_option(const oo_run *run, const group *open, const oo_argument **option,
                       const oo_argument *argument)
{
    if (!open->globs.size || *option)
        oo_fail(run->ctx, OO_ERROR_USAGE, "optimizer: %s=%s needs a group= of its own before it",
                argument->key, argument->text);
    oo_checked_setting(run, argument, INFINITY);
    *option = argument;
}

static double rate_factor(const oo_run *run, const oo_argument *group_lr, double lr)
{
    if (lr == 0 || group_lr->number / lr > FLT_MAX)
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "optimizer: group-lr=%s is kept as a multiple of lr, and so needs a larger lr=",
                group_lr->text);
    return group_lr->number / lr;
}

static void apply_group(const parameter_names *known, group *chosen, double lr)
{
    oo_run *run = known->run;
    const char *globs = oo_buffer_text(&chosen->globs);
    if (!chosen->lr && !chosen->decay)
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "optimizer: group=%s needs a group-lr= or a group-decay= after it", globs);
    int count = 0;
    for (int i = 0; i < known->trained.count; i++) {
        oo_trained_parameter *trained = &known->trained.items[i];
        if (!chosen->members[trained->original])
            continue;
        count++;
        if (chosen->lr)
            trained->rate_factor = rate_factor(run, chosen->lr, lr);
        if (chosen->decay)
            trained->decay = chosen->decay->number;
    }
    oo_report(run, "optimizer: group %s has %d parameter%s, with %s%s%s%s%s", globs, count,
              count == 1 ? "" : "s", chosen->lr ? "lr " : "", chosen->lr ? chosen->lr->text : "",
              chosen->lr && chosen->decay ? " and " : "", chosen->decay ? "decay " : "",
              chosen->decay ? chosen->decay->text : "");
}

void oo_apply_groups(oo_run *run, double lr, oo_trained_parameters trained)
{
    parameter_names known = list_names(run, trained);
    group open = new_group(&known), spared = new_group(&known);
    for (int i = 0; i < run->argument_count; i++) {
        const oo_argument *argument = &run->arguments[i];
        if (oo_same_text(argument->key, "group")) {
            if (open.lr || open.decay) {
                apply_group(&known, &open, lr);
                open = new_group(&known);
            }
            oo_appendf(&open.globs, "%s%s", open.globs.size ? " and " : "",
                       oo_quoted(run->scratch, argument->text));
            select_members(&known, argument, open.members);
        } else if (oo_same_text(argument->key, "group-lr")) {
            set_option(run, &open, &open.lr, argument);
        } else if (oo_same_text(argument->key, "group-decay")) {
            set_option(run, &open, &open.decay, argument);
        } else if (oo_same_text(argument->key, "no-decay")) {
            select_members(&known, argument, spared.members);
        }
    }
    if (open.globs.size)
        apply_group(&known, &open, lr);
    for (int i = 0; i < trained.count; i++)
        if (spared.members[trained.items[i].original])
            trained.items[i].decay = 0;
}
