#include "passes/analysis/weights/rewritten_weights.h"

#include "base/json.h"
#include "base/strings.h"
#include "ir/graph/traits.h"
#include "ir/graph/weight_marks.h"
#include "ir/infer/infer.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/weights/module_names.h"

#include <string.h>

/* The record. */

static oo_rewritten_weight *entry_for(oo_rewritten *record, const char *name)
{
    oo_arena *arena = record->by_name.arena;
    void **slot = oo_map_name_slot(&record->by_name, name);
    if (!*slot) {
        oo_rewritten_weight *entry = OO_NEW(arena, oo_rewritten_weight);
        entry->name = oo_strdup(arena, name);
        OO_PUSH(arena, &record->list, entry);
        *slot = entry;
    }
    return *slot;
}

oo_rewritten oo_parse_rewritten(oo_arena *arena, const char *text, const char *file)
{
    oo_rewritten record = {.by_name = {.arena = arena}};
    if (!text)
        return record;
    oo_json json;
    const oo_json_value *root = oo_json_parse(&json, oo_arena_ctx(arena), text, strlen(text));
    bool valid = oo_json_is_object(root);
    oo_json_members members = oo_json_members_of(root);
    for (int i = 0; i < members.count && valid; i++)
        valid = oo_json_is_int(members.items[i].value,
                               &entry_for(&record, members.items[i].name)->times);
    if (!valid)
        oo_raise(oo_arena_ctx(arena),
                 (oo_diagnostic){.status = OO_ERROR_MODEL,
                                 .file = file,
                                 .message = "the metadata entry " OO_REWRITTEN_KEY " is malformed",
                                 .why = "it must be a JSON object of whole numbers"});
    oo_json_close(&json);
    return record;
}

oo_rewritten oo_rewritten_in(oo_arena *arena, const oo_model *model)
{
    return oo_parse_rewritten(arena, oo_notes_get(model->notes, OO_REWRITTEN_KEY), NULL);
}

int64_t oo_times_rewritten(const oo_rewritten *record, const char *name)
{
    const oo_rewritten_weight *entry = oo_map_get_name(&record->by_name, name);
    return entry ? entry->times : 0;
}

static void write_record(oo_model *model, oo_rewritten record)
{
    oo_json json;
    oo_json_value *root = oo_json_open(&json, model->ctx);
    for (int i = 0; i < record.list.count; i++)
        oo_json_add_int(&json, root, record.list.items[i]->name, record.list.items[i]->times);
    model->notes = oo_notes_with(model->ctx, model->notes, OO_REWRITTEN_KEY,
                                 oo_json_text(model->ctx->arena, root));
    oo_json_close(&json);
}

static void add_to_record(oo_arena *arena, oo_model *model, oo_names names)
{
    oo_rewritten record = oo_rewritten_in(arena, model);
    for (int i = 0; i < names.count; i++)
        entry_for(&record, oo_json_spelling(arena, names.items[i]))->times++;
    write_record(model, record);
}

void oo_adopt_rewritten(oo_arena *arena, oo_model *model, const oo_rewritten *other)
{
    oo_rewritten record = oo_rewritten_in(arena, model);
    for (int i = 0; i < other->list.count; i++)
        entry_for(&record, other->list.items[i]->name)->times = other->list.items[i]->times;
    if (other->list.count)
        write_record(model, record);
}

/* Before and after. */

typedef struct {
    const char *name;
    const oo_tensor *tensor;
    oo_weight_kind kind;
    const char *module_name; /* or NULL */
    int readers;             /* zero unless a checkpoint may hold it and an output depends on it */
    bool is_unchanged;       /* found afterwards */
} sighting;

struct oo_weight_watch {
    oo_arena *arena;
    oo_model *model;
    uint64_t edits;
    OO_VEC(sighting *) all;
    oo_map by_value, by_name, by_tensor;
};

static bool feeds_output(const oo_weight_survey *survey, const oo_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && (survey->reads[node->outputs[i]->id] & OO_READ_FOR_OUTPUT))
            return true;
    return false;
}

/* Where there are fewer of these after a pass, some reader has had the elements built in. */
static int count_readers(const oo_weight_survey *survey, const oo_value *value)
{
    int count = 0;
    OO_FOR_EACH_USE (use, value)
        count += !use->node || (oo_role_of_use(use) != OO_OPERAND_UNREAD &&
                                !oo_is_merged_alias(use->node) && feeds_output(survey, use->node));
    return count;
}

static bool may_be_in_checkpoint(const oo_weight_survey *survey, const oo_value *value)
{
    oo_weight_kind kind = survey->kinds[value->id];
    const oo_tensor *tensor = value->initializer;
    bool is_quantized = tensor && tensor->count > OO_SMALL_TENSOR && tensor->dtype != OO_BOOL &&
                        oo_dtype_bits(tensor->dtype) <= 8;
    bool is_overridable = value->input && survey->model->ir_version >= 4;
    return value->name && !is_overridable &&
           (oo_is_learnt(kind) || kind == OO_WEIGHT_BUFFER || kind == OO_WEIGHT_FROZEN ||
            is_quantized);
}

static const char *module_name_of(const oo_weight_survey *survey, const oo_value *value)
{
    if (!oo_is_learnt(survey->kinds[value->id]) || oo_is_folded(value))
        return NULL;
    oo_names names = oo_module_names_of(&survey->module, value);
    return names.count ? names.items[0] : NULL;
}

oo_weight_watch *oo_watch_weights(oo_arena *arena, oo_model *model)
{
    oo_weight_watch *watch = OO_NEW(arena, oo_weight_watch);
    *watch = (oo_weight_watch){
        arena, model, model->edits, {0}, {.arena = arena}, {.arena = arena}, {.arena = arena}};
    oo_weight_survey survey = oo_survey_weights(arena, model);
    for (int i = 0; i < survey.stored.count; i++) {
        const oo_value *value = survey.stored.items[i];
        bool counts = may_be_in_checkpoint(&survey, value);
        if (!survey.kinds[value->id] && !counts)
            continue;
        sighting *seen = OO_NEW(arena, sighting);
        *seen = (sighting){value->name, oo_stored_tensor(value), survey.kinds[value->id],
                           module_name_of(&survey, value),
                           .readers = counts ? count_readers(&survey, value) : 0};
        OO_PUSH(arena, &watch->all, seen);
        *oo_map_pointer_slot(&watch->by_value, value) = seen;
        *oo_map_pointer_slot(&watch->by_tensor, seen->tensor) = seen;
        if (value->name)
            *oo_map_name_slot(&watch->by_name, value->name) = seen;
    }
    return watch;
}

/* What the value was before the pass, if it has the name of that. */
static sighting *earlier_self(const oo_weight_watch *watch, const oo_value *value)
{
    sighting *seen = oo_map_get_pointer(&watch->by_value, value);
    if (seen && oo_same_text(seen->name, value->name))
        return seen;
    seen = oo_map_get_pointer(&watch->by_tensor, oo_stored_tensor(value));
    if (seen && value->name && oo_same_text(seen->name, value->name))
        return seen; /* sibling graphs may share names */
    return value->name ? oo_map_get_name(&watch->by_name, value->name) : NULL;
}

/* The weight that the pass has cut the value from, perhaps in several steps. */
static sighting *earlier_whole(const oo_weight_watch *watch, const oo_value *value)
{
    sighting *whole = NULL;
    for (const char *at = value->name; at && (at = strstr(at, OO_PART_INFIX)); at++) {
        sighting *seen = oo_map_get(&watch->by_name, value->name, (size_t)(at - value->name));
        whole = seen ? seen : whole;
    }
    return whole;
}

static oo_weight_mark mark_for(oo_weight_kind kind)
{
    switch (kind) {
    case OO_WEIGHT_PARAMETER:
        return OO_MARK_PARAMETER;
    case OO_WEIGHT_BASE:
        return OO_MARK_FROZEN;
    case OO_WEIGHT_BUFFER:
        return OO_MARK_BUFFER;
    case OO_WEIGHT_SETTING:
        return OO_MARK_SETTING;
    case OO_WEIGHT_COMPUTED:
        return OO_MARK_COMPUTED;
    default:
        return OO_MARK_CONSTANT;
    }
}

static bool is_trained_or_updated(oo_weight_kind kind)
{
    return oo_is_learnt(kind) || kind == OO_WEIGHT_BUFFER;
}

static bool keep_kind(oo_value *value, oo_weight_kind now, oo_weight_kind before)
{
    bool differs =
        now && now != before && (is_trained_or_updated(now) || is_trained_or_updated(before));
    if (differs)
        oo_mark_weight(value, mark_for(before));
    return differs;
}

void oo_restore_weight_kind(oo_value *value, oo_weight_kind now, oo_weight_kind before)
{
    keep_kind(value, now, before);
    /* A training graph's signature lists all of its parameters, whatever their marks say. */
    if (now == OO_WEIGHT_FROZEN && before == OO_WEIGHT_PARAMETER && value->initializer &&
        !value->graph->owner && oo_is_training_graph(value->graph))
        oo_expose_input(value, OO_ROLE_PARAMETER);
}

static bool keep_marks(const oo_weight_watch *watch, const oo_weight_survey *survey, bool may_add)
{
    bool marked = false;
    for (int i = 0; i < survey->stored.count; i++) {
        oo_value *value = survey->stored.items[i];
        const sighting *seen = earlier_self(watch, value);
        if (!seen && !may_add && !oo_mark_of_weight(value))
            seen = earlier_whole(watch, value);
        if (seen || (!may_add && !oo_mark_of_weight(value)))
            marked |=
                keep_kind(value, survey->kinds[value->id], seen ? seen->kind : OO_WEIGHT_COMPUTED);
        if (seen && seen->module_name &&
            !oo_same_text(seen->module_name, module_name_of(survey, value)))
            oo_keep_module_name(value, seen->module_name);
    }
    return marked;
}

bool oo_record_weight_changes(const oo_weight_watch *watch, bool may_add_parameters)
{
    if (watch->model->edits == watch->edits)
        return false;
    oo_infer_model(watch->model);
    oo_weight_survey survey = oo_survey_weights(watch->arena, watch->model);
    oo_names rewritten = {0};
    for (int i = 0; i < survey.stored.count; i++) {
        const oo_value *value = survey.stored.items[i];
        sighting *seen = earlier_self(watch, value);
        if (seen && seen->tensor == oo_stored_tensor(value))
            seen->is_unchanged |= count_readers(&survey, value) >= seen->readers;
    }
    for (int i = 0; i < watch->all.count; i++)
        if (watch->all.items[i]->readers && !watch->all.items[i]->is_unchanged)
            OO_PUSH(watch->arena, &rewritten, watch->all.items[i]->name);
    if (rewritten.count)
        add_to_record(watch->arena, watch->model, rewritten);
    return keep_marks(watch, &survey, may_add_parameters);
}
