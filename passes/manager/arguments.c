/* How a pass reads its arguments. */
#include <string.h>

#include "base/strings.h"
#include "passes/manager/pass.h"

const oo_argument *oo_argument_at(const oo_run *run, const char *key, int index)
{
    for (int i = 0; i < run->argument_count; i++)
        if (!run->arguments[i].key_is_free && strcmp(run->arguments[i].key, key) == 0 &&
            index-- == 0)
            return &run->arguments[i];
    return NULL;
}

bool oo_option_bool(const oo_run *run, const char *key, bool otherwise)
{
    return oo_option_int(run, key, otherwise) != 0;
}

int64_t oo_option_int(const oo_run *run, const char *key, int64_t otherwise)
{
    const oo_argument *argument = oo_argument_at(run, key, 0);
    return argument ? argument->integer : otherwise;
}

double oo_option_number(const oo_run *run, const char *key, double otherwise)
{
    const oo_argument *argument = oo_argument_at(run, key, 0);
    return argument ? argument->number : otherwise;
}

const char *oo_option_text(const oo_run *run, const char *key, const char *otherwise)
{
    const oo_argument *argument = oo_argument_at(run, key, 0);
    return argument ? argument->text : otherwise;
}

bool oo_argument_matches(const oo_argument *argument, const char *name)
{
    if (!name || argument->is_integer)
        return false;
    return argument->quoted ? strcmp(argument->text, name) == 0
                            : oo_glob_matches(argument->text, name);
}

bool oo_option_names(const oo_run *run, const char *key, const char *name)
{
    for (int i = 0; i < run->argument_count; i++) {
        const oo_argument *argument = &run->arguments[i];
        if (strcmp(argument->key, key) == 0 && oo_argument_matches(argument, name))
            return true;
    }
    return false;
}

bool oo_is_skipped(const oo_run *run, const char *rule)
{
    return oo_option_names(run, "skip", rule);
}

/* What stands before the name in the pipeline: nothing where the key itself is the name. */
static const char *lead_of(const oo_run *run, const oo_argument *argument)
{
    return argument->key ? oo_format(run->scratch, "%s=", argument->key) : "";
}

static void select_by_index(const oo_run *run, const oo_argument *argument, const char *what,
                            int count, bool *chosen)
{
    if (argument->integer >= 0 && argument->integer < count) {
        chosen[argument->integer] = true;
        return;
    }
    oo_diagnostic error = {.status = OO_ERROR_PASS};
    error.message = oo_format(run->scratch, "%s: %s%s: no %s has that index (there are %d)",
                              run->pass->name, lead_of(run, argument), argument->text, what, count);
    error.hint = oo_format(run->scratch, "a bare integer is an index; for a name, write %s\"%s\"",
                           lead_of(run, argument), argument->text);
    oo_raise(run->ctx, error);
}

_Noreturn static void fail_unmatched(const oo_run *run, const oo_argument *argument,
                                     const char *what, const char *const *names, int count)
{
    oo_arena *arena = run->scratch;
    OO_VEC(const char *) named = {0};
    for (int i = 0; i < count; i++)
        if (names[i])
            OO_PUSH(arena, &named, names[i]);
    const char *nearest = oo_nearest(arena, argument->text, named.items, named.count);
    oo_diagnostic error = {.status = OO_ERROR_PASS};
    error.message = oo_format(arena, "%s: %s%s matches no %s", run->pass->name,
                              lead_of(run, argument), oo_quoted(arena, argument->text), what);
    if (nearest)
        error.hint = oo_format(arena, "did you mean %s?", nearest);
    oo_raise(run->ctx, error);
}

void oo_select(const oo_run *run, const oo_argument *argument, const char *what,
               const char *const *names, int count, bool *chosen)
{
    if (argument->is_integer) {
        select_by_index(run, argument, what, count, chosen);
        return;
    }
    bool any = false;
    for (int i = 0; i < count; i++)
        if (oo_argument_matches(argument, names[i]))
            any = chosen[i] = true;
    if (!any)
        fail_unmatched(run, argument, what, names, count);
}

void oo_check_skipped_names(const oo_run *run, const char *what, const char *const *names,
                            int count)
{
    bool *matched = OO_NEW_ARRAY(run->scratch, bool, count);
    for (int i = 0; oo_argument_at(run, "skip", i); i++) {
        oo_argument skip = *oo_argument_at(run, "skip", i);
        skip.is_integer = false; /* rules have no index */
        oo_select(run, &skip, what, names, count, matched);
    }
}

oo_values oo_select_values(const oo_run *run, const char *key, const char *what, oo_values values)
{
    const char **names = OO_NEW_ARRAY(run->scratch, const char *, values.count);
    bool *chosen = OO_NEW_ARRAY(run->scratch, bool, values.count);
    for (int i = 0; i < values.count; i++)
        names[i] = values.items[i]->name;
    for (int i = 0; i < run->argument_count; i++)
        if (strcmp(run->arguments[i].key, key) == 0)
            oo_select(run, &run->arguments[i], what, names, values.count, chosen);

    oo_values selected = {0};
    for (int i = 0; i < values.count; i++)
        if (chosen[i])
            OO_PUSH(run->scratch, &selected, values.items[i]);
    return selected;
}
