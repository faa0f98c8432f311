#include "ir/weight_marks.h"

#include "ir/infer.h"
#include "ir/words.h"

#include <string.h>

#define KIND_KEY "onnxopt.kind"

static bool is_marked(const oo_value *value, const char *kind)
{
    return (value->info && oo_same_text(oo_notes_get(value->info->notes, KIND_KEY), kind)) ||
           (value->input && oo_same_text(oo_notes_get(value->input->notes, KIND_KEY), kind));
}

/* Where an exporter has decomposed BatchNormalization, the name is all that is left to go by. */
bool oo_is_known_statistic(const oo_value *value)
{
    static const char *const words[] = {"running_mean", "running_var", "moving_mean",
                                        "moving_variance"};
    for (int i = 0; value->name && i < OO_COUNT(words); i++)
        if (strstr(value->name, words[i]))
            return true;
    return is_marked(value, "buffer");
}

bool oo_is_known_setting(const oo_value *value)
{
    return is_marked(value, "setting");
}

void oo_mark_weight(oo_value *value, bool is_statistic)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    if (!value->info)
        oo_ensure_info(value)->type = oo_declarable_type(ctx, value->type);
    value->info->notes =
        oo_notes_with(ctx, value->info->notes, KIND_KEY, is_statistic ? "buffer" : "setting");
}
