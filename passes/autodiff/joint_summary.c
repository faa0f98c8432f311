#include "passes/autodiff/joint_summary.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/strings.h"
#include "passes/analysis/weights/absent_parameters.h"
#include "passes/analysis/weights/rewritten_weights.h"

enum {
    SIZEABLE = 8, /* elements */
    ROUTINE_NAMES_SHOWN = 8,
    BY_FREEZE = OO_WEIGHT_KIND_COUNT,
    QUANTIZED,
    FOLDED_AWAY,
    ABSENT,
    REASON_COUNT,
};

static const char *const reasons[REASON_COUNT] = {
    [OO_WEIGHT_PARAMETER] = "not named by wrt=",
    [OO_WEIGHT_BUFFER] = "running statistics or other buffers",
    [OO_WEIGHT_FROZEN] = "frozen when the signature was made",
    [OO_WEIGHT_SCALAR] = "scalars",
    [OO_WEIGHT_SETTING] = "settings of operators, such as quantisation scales",
    [OO_WEIGHT_INDICES] = "index tables",
    [OO_WEIGHT_MASK] = "masks",
    [OO_WEIGHT_POSITIONS] = "rotary or other position tables",
    [OO_WEIGHT_STATE] = "initial states",
    [OO_WEIGHT_CONSTANT] = "constants of the model's code",
    [OO_WEIGHT_COMPUTED] = "made by an earlier pass",
    [BY_FREEZE] = "named by freeze=",
    [QUANTIZED] = "quantised",
    [FOLDED_AWAY] = "built into other weights by an earlier pass",
    [ABSENT] = "unused by the module, or optimised away by the exporter",
};

typedef struct {
    oo_arena *arena;
    oo_buffer names[REASON_COUNT];
    int counts[REASON_COUNT], count;
} listing;

/* A model may have hundreds of these, and nobody expects them to be trained. */
static int names_not_shown(const listing *all, int reason)
{
    bool is_routine =
        reason == OO_WEIGHT_BASE || reason == OO_WEIGHT_SETTING || reason == QUANTIZED;
    int beyond = all->counts[reason] - ROUTINE_NAMES_SHOWN;
    return is_routine && beyond > 0 ? beyond : 0;
}

static void list(listing *all, int reason, const char *name)
{
    oo_buffer *names = &all->names[reason];
    names->arena = all->arena;
    all->counts[reason]++;
    all->count++;
    if (!names_not_shown(all, reason))
        oo_appendf(names, "%s%s", names->size ? ", " : "", oo_quoted(all->arena, name));
}

static bool may_be_learnt(const oo_weight_survey *survey, const oo_value *value)
{
    if (!value->initializer || oo_glob_matches("constant*", value->name)) /* a pass built it */
        return false;
    return oo_is_module_attribute(survey, value) || oo_folded_from(&survey->module, value).count;
}

/* Zero if it is not worth naming. */
static int reason_for(const oo_weight_survey *survey, const oo_value *value, const bool *frozen)
{
    oo_weight_kind kind = survey->kinds[value->id];
    if (kind == OO_WEIGHT_PARAMETER)
        return frozen[value->id] ? BY_FREEZE : OO_WEIGHT_PARAMETER;
    if (kind == OO_WEIGHT_BASE) /* that is what adapters are for */
        return 0;
    if (kind == OO_WEIGHT_BUFFER || kind == OO_WEIGHT_FROZEN)
        return (int)kind;
    const oo_tensor *tensor = oo_stored_tensor(value);
    if (kind == OO_WEIGHT_SCALAR && may_be_learnt(survey, value))
        return (int)kind;
    if (!tensor || tensor->count < SIZEABLE)
        return 0;
    int bits = oo_dtype_bits(tensor->dtype);
    bool is_narrow = bits > 0 && bits <= 8 && tensor->dtype != OO_BOOL;
    return !kind && is_narrow && tensor->rank > 1 ? QUANTIZED : (int)kind;
}

static void list_folded_away(listing *all, const oo_weight_survey *survey)
{
    oo_rewritten record = oo_rewritten_in(all->arena, survey->model);
    oo_map present = {.arena = all->arena};
    oo_values values[] = {survey->stored, survey->model->graph->inputs};
    for (int k = 0; record.list.count && k < OO_COUNT(values); k++)
        for (int i = 0; i < values[k].count; i++)
            *oo_map_name_slot(&present, oo_json_spelling(all->arena, values[k].items[i]->name)) =
                all;
    for (int i = 0; i < record.list.count; i++)
        if (!oo_map_get_name(&present, record.list.items[i]->name))
            list(all, FOLDED_AWAY, record.list.items[i]->name);
}

/* Passes that rewrite weights drop the exporter's records of them. */
static oo_absent list_absent(listing *all, const oo_weight_survey *survey)
{
    if (oo_notes_get(survey->model->notes, OO_REWRITTEN_KEY))
        return (oo_absent){0};
    oo_absent absent = oo_find_absent(&survey->module, survey->model->graph, survey->stored);
    for (int i = 0; i < absent.parameters.count; i++)
        list(all, ABSENT, absent.parameters.items[i]->name);
    return absent;
}

oo_left_out oo_describe_left_out(oo_arena *arena, const oo_weight_survey *survey,
                                 const bool *chosen, const bool *frozen)
{
    listing all = {.arena = arena};
    const oo_values inputs = survey->model->graph->inputs;
    bool lost_weight = false;
    for (int i = 0; i < inputs.count + survey->stored.count; i++) {
        bool is_input = i < inputs.count;
        const oo_value *value = is_input ? inputs.items[i] : survey->stored.items[i - inputs.count];
        /* An alias that is left stands for its source, and an initializer has its own turn. */
        if (chosen[value->id] || oo_is_merged_alias(value->producer) ||
            (is_input && value->initializer))
            continue;
        int reason = reason_for(survey, value, frozen);
        if (reason)
            list(&all, reason, value->name);
        lost_weight = lost_weight || (reason == OO_WEIGHT_COMPUTED &&
                                      (survey->reads[value->id] & OO_READ_AS(WEIGHT)));
    }
    list_folded_away(&all, survey);
    oo_absent absent = list_absent(&all, survey);

    oo_left_out result = {.count = all.count, .merged_layer = absent.merged_layer};
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        if (names_not_shown(&all, reason))
            oo_appendf(&all.names[reason], " and %d more", names_not_shown(&all, reason));
        if (all.names[reason].size)
            OO_PUSH(arena, &result.lines,
                    oo_format(arena, "joint: left out, as %s: %s", reasons[reason],
                              oo_buffer_text(&all.names[reason])));
    }
    if (lost_weight && oo_notes_get(survey->model->notes, OO_REWRITTEN_KEY))
        result.warning = "an earlier pass cut or joined some weights into new tensors, which are "
                         "not trained; run joint before simplify, or name them with wrt=";
    return result;
}
