/* An exporter stores equal weights once. Where a file has the stored one and not the others, they
 * were either frozen or trained as one with it. */
#include "base/json.h"
#include "base/strings.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/surgery/bind_weights/binder.h"
#include "passes/surgery/bind_weights/trial_run.h"

static bool is_hidden_by_exporter(const oo_slot *slot)
{
    return slot->hidden && (slot->hidden->how & OO_HIDDEN_BY_EXPORTER);
}

/* It has every stored parameter and no hidden one, as a file of a model that hides them would. */
static bool knows_no_hidden_weight(const oo_binder *binder)
{
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        if (is_hidden_by_exporter(slot) ? slot->bound != NULL
                                        : slot->role == OO_ROLE_PARAMETER && !slot->bound)
            return false;
    }
    return true;
}

/* The file gives the weight that it is merged with other elements. */
static bool would_move(const oo_binder *binder, const oo_hidden_weight *weight)
{
    if (!(weight->how & (OO_HIDDEN_ALIAS | OO_HIDDEN_MERGED)))
        return false;
    const oo_value *source =
        weight->how == OO_HIDDEN_ALIAS ? oo_input(weight->stored->producer, 0) : weight->stored;
    const oo_slot *slot = oo_map_get_name(&binder->slot_by_name,
                                          oo_json_spelling(binder->run->scratch, source->name));
    return slot && slot->bound && !oo_tensor_equal(binder->run->ctx, slot->bound, weight->tensor);
}

void oo_freeze_merged(oo_binder *binder)
{
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        slot->stays_hidden = slot->hidden && !slot->bound && !would_move(binder, slot->hidden);
    }
}

typedef enum {
    UNKNOWN,
    FROZEN,
    AS_ONE,
} training;

static bool is_aliased_parameter(const oo_slot *slot)
{
    return slot->hidden && slot->hidden->how == OO_HIDDEN_ALIAS && slot->role == OO_ROLE_PARAMETER;
}

static bool lists_every_alias(const oo_binder *binder, const oo_rewritten *record)
{
    for (int i = 0; i < binder->slots.count; i++)
        if (is_aliased_parameter(binder->slots.items[i]) &&
            !oo_times_rewritten(record, binder->slots.items[i]->name))
            return false;
    return true;
}

/* joint separates them, unless simplify came first, which then lists them all. But it may also
 * have come last, and rewritten each of them as a frozen weight. */
static training training_of_aliases(const oo_binder *binder, const oo_rewritten *record)
{
    if (!lists_every_alias(binder, record))
        return FROZEN;
    oo_buffer options = {.arena = binder->run->scratch};
    for (int i = 0; i < binder->slots.count; i++)
        if (is_aliased_parameter(binder->slots.items[i]))
            oo_appendf(&options, ",freeze=%s",
                       oo_quoted(options.arena, binder->slots.items[i]->hidden->name));
    if (!options.size)
        return UNKNOWN;
    const oo_model *step = oo_try_pipeline(
        binder->run->model,
        oo_format(options.arena, "joint(wrt=@parameters%s),simplify", oo_buffer_text(&options)));
    if (!step)
        return UNKNOWN;
    oo_rewritten if_frozen = oo_rewritten_in(options.arena, step);
    return lists_every_alias(binder, &if_frozen) ? UNKNOWN : AS_ONE;
}

void oo_settle_merged(oo_binder *binder)
{
    oo_run *run = binder->run;
    const char *note = oo_safetensors_note(run->ctx, binder->path, OO_REWRITTEN_KEY);
    oo_rewritten record = oo_parse_rewritten(run->scratch, note, binder->path);
    bool may_be_one = knows_no_hidden_weight(binder);
    /* A record has no names for what the newer exporter has merged. */
    training others = may_be_one && (!note || record.list.count) ? UNKNOWN : FROZEN;
    training aliases = note ? training_of_aliases(binder, &record) : others;
    if (oo_argument_at(run, "merged", 0))
        aliases = others = oo_option_bool(run, "merged", false) ? AS_ONE : FROZEN;
    oo_listing doubtful = {.text = {.arena = run->scratch}};
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        /* A statistic or a literal never follows the parameter that it equalled. */
        if (!is_hidden_by_exporter(slot) || slot->bound || slot->role != OO_ROLE_PARAMETER)
            continue;
        training how = is_aliased_parameter(slot) ? aliases : others;
        if (!would_move(binder, slot->hidden))
            slot->stays_hidden = may_be_one;
        else if (how == UNKNOWN)
            oo_list_name(&doubtful, slot->name, "");
        else
            slot->stays_hidden = how == AS_ONE;
    }
    if (doubtful.count)
        oo_raise(run->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_PASS,
                     .message = oo_format(run->scratch, "the file does not say what became of %s",
                                          oo_listed_names(&doubtful)),
                     .why = "the exporter merged each with an equal weight, which the file changes",
                     .hint = "say merged=false if they were frozen, or merged=true if they were "
                             "trained as one with that weight, as after simplify",
                 });
}
