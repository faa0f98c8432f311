#include "ir/graph/weight_marks.h"

#include "base/strings.h"
#include "ir/infer/infer.h"

#include <string.h>

#define KIND_KEY "onnxopt.kind"

static const char *const spellings[] = {
    [OO_MARK_PARAMETER] = "parameter", [OO_MARK_BUFFER] = "buffer",
    [OO_MARK_CONSTANT] = "constant",   [OO_MARK_SETTING] = "setting",
    [OO_MARK_COMPUTED] = "computed",   [OO_MARK_FROZEN] = "frozen",
};

void oo_set_value_note(oo_value *value, const char *key, const char *text)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    if (!value->info)
        oo_ensure_info(value)->type = oo_declarable_type(ctx, value->type);
    value->info->notes = oo_notes_with(ctx, value->info->notes, key, text);
}

void oo_remove_value_note(oo_value *value, const char *key)
{
    bool had_it = value->info && oo_notes_get(value->info->notes, key);
    oo_info *holders[] = {value->info, value->input};
    for (int i = 0; i < OO_COUNT(holders); i++)
        if (holders[i] && oo_notes_get(holders[i]->notes, key))
            holders[i]->notes =
                oo_notes_with(oo_graph_ctx(value->graph), holders[i]->notes, key, NULL);
    const oo_notes *left = value->info ? value->info->notes : NULL;
    if (had_it && !value->info->order && (!left || (!left->property_count && !left->doc)))
        value->info = NULL; /* it was made for the notes */
}

oo_weight_mark oo_mark_of_weight(const oo_value *value)
{
    const char *kind = oo_value_note(value, KIND_KEY);
    for (int mark = OO_MARK_PARAMETER; kind && mark < OO_COUNT(spellings); mark++)
        if (strcmp(kind, spellings[mark]) == 0)
            return (oo_weight_mark)mark;
    return OO_MARK_NONE;
}

void oo_mark_weight(oo_value *value, oo_weight_mark mark)
{
    if (mark)
        oo_set_value_note(value, KIND_KEY, spellings[mark]);
    else
        oo_remove_value_note(value, KIND_KEY);
}

/* Where an exporter has decomposed BatchNormalization, the name is all that is left to go by. */
bool oo_is_statistic_name(const char *name)
{
    static const char *const words[] = {"running_mean", "running_var", "moving_mean",
                                        "moving_variance"};
    for (int i = 0; name && i < OO_COUNT(words); i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

bool oo_is_known_statistic(const oo_value *value)
{
    return oo_is_statistic_name(value->name) || oo_mark_of_weight(value) == OO_MARK_BUFFER;
}

bool oo_is_marked_parameter(const oo_value *value)
{
    return value && value->initializer &&
           (oo_same_text(oo_exported_kind(value), "PARAMETER") ||
            oo_mark_of_weight(value) == OO_MARK_PARAMETER);
}
