/* Put a checkpoint into a model by name. Everything is checked before anything is changed. */
#include "passes/surgery/bind_weights/bind_weights.h"

#include "base/json.h"
#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/interface.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/analysis/weights/tied_weights.h"
#include "passes/surgery/bind_weights/binder.h"
#include "passes/surgery/bind_weights/name_prefix.h"
#include "passes/surgery/bind_weights/stored_form.h"
#include "passes/training/optimizer_state.h"

enum {
    NAMES_SHOWN = 8
};

void oo_list_name(oo_listing *names, const char *name, const char *remark)
{
    if (names->count++ < NAMES_SHOWN)
        oo_appendf(&names->text, "%s%s%s", names->count > 1 ? ", " : "",
                   oo_quoted(names->text.arena, name), remark);
}

const char *oo_listed_names(oo_listing *names)
{
    const char *text = oo_buffer_text(&names->text);
    if (names->count <= NAMES_SHOWN)
        return text;
    return oo_format(names->text.arena, "%s and %d more", text, names->count - NAMES_SHOWN);
}

void oo_refuse_binding(const oo_binder *binder, const char *why, oo_listing *names,
                       const char *hint)
{
    if (!names->count)
        return;
    oo_arena *arena = binder->run->scratch;
    oo_raise(binder->run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(arena, "binding the weights in %s would give a wrong model",
                                      oo_quoted(arena, binder->path)),
                 .why = oo_format(arena, "%s: %s", why, oo_listed_names(names)),
                 .hint = hint,
             });
}

/* The model's side. */

static void add_slot(oo_binder *binder, const char *name, oo_slot slot)
{
    oo_arena *arena = binder->run->scratch;
    slot.name = oo_json_spelling(arena, name);
    oo_slot *copy = oo_memdup(arena, &slot, sizeof slot);
    OO_PUSH(arena, &binder->slots, copy);
    *oo_map_name_slot(&binder->slot_by_name, slot.name) = copy;
}

/* An Identity of a weight may be another weight, which was equal to it before training. */
static void add_aliases(oo_binder *binder)
{
    OO_FOR_EACH_NODE (node, binder->run->model->graph) {
        if (node->op != OO_OP_Identity || oo_is_graph_output(oo_result(node, 0)))
            continue;
        const oo_value *source = oo_input(node, 0);
        oo_value *alias = oo_result(node, 0);
        oo_role role = source->input ? source->input->role : OO_ROLE_NONE;
        if (!oo_map_get_name(&binder->slot_by_name, alias->name) &&
            (source->initializer || (role != OO_ROLE_NONE && role != OO_ROLE_USER_INPUT)))
            add_slot(binder, alias->name,
                     (oo_slot){.value = alias, .present = source->initializer});
    }
}

static oo_role role_of_hidden(const oo_binder *binder, const oo_hidden_weight *weight)
{
    if (weight->origin)
        return weight->origin->is_parameter ? OO_ROLE_PARAMETER : OO_ROLE_BUFFER;
    return weight->how & (OO_HIDDEN_MERGED | OO_HIDDEN_MASK)
               ? OO_ROLE_NONE
               : oo_role_of_weight(&binder->survey, weight->stored);
}

static void find_slots(oo_binder *binder)
{
    oo_arena *arena = binder->run->scratch;
    oo_graph *graph = binder->run->model->graph;
    oo_values sources = oo_graph_sources(arena, graph);
    for (int i = 0; i < sources.count; i++) {
        oo_value *value = sources.items[i];
        add_slot(binder, value->name,
                 (oo_slot){.value = value,
                           .role = oo_role_of_weight(&binder->survey, value),
                           .present = value->initializer,
                           .is_empty = !value->initializer && !value->sparse_initializer});
    }
    if (oo_is_training_graph(graph))
        return;
    oo_hidden_weights hidden =
        oo_find_hidden_weights(arena, &binder->survey, OO_HIDDEN_INSIDE | OO_HIDDEN_BY_EXPORTER);
    for (int i = 0; i < hidden.count; i++) {
        const oo_hidden_weight *weight = hidden.items[i];
        add_slot(binder, weight->name,
                 (oo_slot){.hidden = weight,
                           .role = role_of_hidden(binder, weight),
                           .present = weight->tensor});
        if (weight->how == OO_HIDDEN_REPEATED) { /* a file needs only one of the two forms */
            oo_slot *repeats = oo_map_get_name(&binder->slot_by_name,
                                               oo_json_spelling(arena, weight->stored->name));
            repeats->role = OO_ROLE_NONE;
        }
    }
    add_aliases(binder);
}

/* The file's side. */

/* With those of weights that are gone, which must be recognised to be refused. */
static oo_names known_names(const oo_binder *binder)
{
    oo_arena *arena = binder->run->scratch;
    oo_names names = {0};
    oo_map seen = {.arena = arena};
    oo_rewritten record = oo_rewritten_in(arena, binder->run->model);
    oo_module_tensors listed = binder->survey.module.tensors;
    oo_names all = {0};
    for (int i = 0; i < binder->slots.count; i++)
        OO_PUSH(arena, &all, binder->slots.items[i]->name);
    for (int i = 0; i < record.list.count; i++)
        OO_PUSH(arena, &all, record.list.items[i]->name);
    for (int i = 0; i < listed.count; i++)
        OO_PUSH(arena, &all, listed.items[i]->name);
    for (int i = 0; i < all.count; i++) {
        void **slot = oo_map_name_slot(&seen, all.items[i]);
        if (!*slot)
            OO_PUSH(arena, &names, all.items[i]);
        *slot = arena;
    }
    return names;
}

static oo_prefix_change read_offers(oo_binder *binder)
{
    oo_arena *arena = binder->run->scratch;
    oo_named_tensors file = oo_read_safetensors(binder->run->ctx, binder->path);
    oo_prefix_change change = oo_find_prefix_change(arena, file, known_names(binder));
    if (change.rival)
        oo_raise(
            binder->run->ctx,
            (oo_diagnostic){
                .status = OO_ERROR_PASS,
                .message = oo_format(arena, "the names in %s fit the model in several ways",
                                     oo_quoted(arena, binder->path)),
                .why = oo_format(arena, "they may differ from the model's by the prefix %s or %s",
                                 oo_quoted(arena, *change.added ? change.added : change.removed),
                                 oo_quoted(arena, change.rival)),
                .hint = "save the tensors that you mean under the model's names",
            });
    for (int i = 0; i < file.count; i++) {
        oo_offer *offer = OO_NEW(arena, oo_offer);
        *offer = (oo_offer){oo_change_prefix(arena, change, file.items[i].name), file.items[i].name,
                            file.items[i].tensor, false};
        OO_PUSH(arena, &binder->offers, offer);
        *oo_map_name_slot(&binder->offer_by_name, offer->name) = offer;
    }
    return change;
}

/* Matching. */

/* Optimizer state is declared with free dimensions, to admit a one-element default; at full size it
 * has its parameter's shape. */
static const oo_type *expected_type(const oo_binder *binder, const oo_slot *slot,
                                    const oo_tensor *offered)
{
    const oo_value *value = slot->value;
    if (!value)
        return oo_type_of_tensor(binder->run->ctx, slot->present);
    const oo_info *input = value->input;
    if (!input || !input->type)
        return value->type;
    if (input->role != OO_ROLE_OPTIMIZER_STATE || !input->target || offered->count == 1)
        return input->type;
    const oo_slot *owner = oo_map_get_name(&binder->slot_by_name, input->target);
    if (!owner || !owner->value || oo_static_count(value) >= 0 ||
        oo_rank(owner->value) != input->type->rank)
        return input->type;
    return oo_type_with_dtype(binder->run->ctx, owner->value->type, input->type->dtype);
}

void oo_offer_to_slot(oo_binder *binder, oo_slot *slot, const char *name, const oo_tensor *tensor)
{
    oo_ctx *ctx = binder->run->ctx;
    oo_arena *arena = binder->run->scratch;
    const oo_type *expected = expected_type(binder, slot, tensor);
    const oo_type *offered = oo_type_of_tensor(ctx, tensor);
    if (expected && expected->kind == OO_TYPE_TENSOR &&
        oo_float_fits_in(tensor->dtype, expected->dtype))
        tensor = oo_widened_tensor(ctx, tensor, expected->dtype);
    slot->bound = tensor;
    if (oo_types_contradict(expected, oo_type_of_tensor(ctx, tensor)))
        oo_list_name(&binder->mismatched, name,
                     oo_format(arena, " (%s in the file, %s in the model)",
                               oo_type_text(arena, offered), oo_type_text(arena, expected)));
}

static void match_by_name(oo_binder *binder)
{
    for (int i = 0; i < binder->offers.count; i++) {
        oo_offer *offer = binder->offers.items[i];
        oo_slot *slot = oo_map_get_name(&binder->slot_by_name, offer->name);
        if (!slot)
            continue;
        offer->is_used = true;
        binder->has_made_up_names |= slot->value && oo_has_made_up_name(slot->value);
        oo_offer_to_slot(binder, slot, offer->name, offer->tensor);
    }
}

/* Checking. */

typedef struct {
    oo_listing unfilled, kept, extra;
    int bound;
} findings;

static findings take_stock(const oo_binder *binder)
{
    const oo_listing empty = {.text = {.arena = binder->run->scratch}};
    findings found = {empty, empty, empty, 0};
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        oo_role role = slot->role;
        bool changes =
            role == OO_ROLE_PARAMETER || role == OO_ROLE_BUFFER || role == OO_ROLE_OPTIMIZER_STATE;
        if (slot->bound)
            found.bound++;
        else if (oo_optional_state_start(slot->value))
            continue;
        else if (slot->is_empty && (changes || role == OO_ROLE_CONSTANT))
            oo_list_name(&found.unfilled, slot->name, "");
        else if (changes && !slot->stays_hidden)
            oo_list_name(&found.kept, slot->name, "");
    }
    for (int i = 0; i < binder->offers.count; i++)
        if (!binder->offers.items[i]->is_used)
            oo_list_name(&found.extra, binder->offers.items[i]->original_name, "");
    return found;
}

static void add_reason(oo_buffer *why, const char *heading, oo_listing *names)
{
    if (names->count)
        oo_appendf(why, "%s%s: %s", why->size ? "; " : "", heading, oo_listed_names(names));
}

static _Noreturn void refuse(oo_binder *binder, findings *found)
{
    oo_buffer why = {.arena = binder->run->scratch};
    add_reason(&why, "of another shape or type", &binder->mismatched);
    add_reason(&why, "missing from the file", &found->unfilled);
    add_reason(&why, "missing, but with a value in the model", &found->kept);
    add_reason(&why, "extra in the file", &found->extra);
    bool partial_would_do = !binder->mismatched.count && found->bound;
    oo_raise(binder->run->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_PASS,
                 .message = oo_format(why.arena, "the weights in %s do not fit the model",
                                      oo_quoted(why.arena, binder->path)),
                 .why = oo_buffer_text(&why),
                 .hint = partial_would_do ? "partial=true leaves the missing ones as inputs" : NULL,
             });
}

static void check(oo_binder *binder, findings *found)
{
    oo_ctx *ctx = binder->run->ctx;
    bool partial = oo_option_bool(binder->run, "partial", false);
    bool unrelated = found->bound == 0 && (found->extra.count || found->kept.count);
    if (!binder->mismatched.count)
        oo_refuse_folded(binder);
    if (binder->mismatched.count || unrelated || (found->unfilled.count && !partial))
        refuse(binder, found);
    if (found->unfilled.count)
        oo_warn(ctx, "missing from the file, and still inputs: %s",
                oo_listed_names(&found->unfilled));
    if (found->kept.count)
        oo_warn(ctx, "missing from the file, and left as they were: %s",
                oo_listed_names(&found->kept));
    if (found->extra.count)
        oo_warn(ctx, "extra in the file, and not bound: %s", oo_listed_names(&found->extra));
}

/* Binding. */

static void fill(oo_ctx *ctx, oo_value *value, const oo_tensor *bound)
{
    if (value->producer) { /* an alias */
        oo_replace_value(value, oo_add_initializer(value->graph, NULL, bound));
        oo_node_remove(value->producer);
        return;
    }
    const oo_tensor *old = value->initializer;
    oo_tensor *tensor = oo_memdup(ctx->arena, bound, sizeof *tensor);
    if (old) {
        tensor->notes = old->notes;
        tensor->storage = old->storage == OO_STORED_EXTERNAL ? old->storage : OO_STORED_RAW;
    }
    oo_set_initializer(value, tensor);
}

/* A frozen weight that changes along with the adapters was trained with them, and belongs in an
 * adapter's file. */
static void thaw_trained(const oo_binder *binder)
{
    bool has_adapter = false;
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        has_adapter |= slot->bound && slot->value && oo_value_note(slot->value, OO_ADAPTER_KEY);
    }
    for (int i = 0; has_adapter && i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        const oo_value *stored = slot->hidden ? slot->hidden->stored : slot->value;
        if (slot->bound && slot->present &&
            (!stored || binder->survey.kinds[stored->id] == OO_WEIGHT_BASE) &&
            !oo_tensor_equal(binder->run->ctx, slot->bound, slot->present))
            oo_mark_weight(slot->value, OO_MARK_PARAMETER);
    }
}

static void fill_slots(const oo_binder *binder)
{
    oo_model *model = binder->run->model;
    /* The caller of a training graph feeds new weights at every step. */
    bool conceals = !oo_is_training_graph(model->graph);
    /* One that is not bound must not follow the weight that it was merged with. */
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        if (slot->hidden &&
            (slot->bound ||
             ((slot->hidden->how & (OO_HIDDEN_ALIAS | OO_HIDDEN_MERGED)) && !slot->stays_hidden)))
            slot->value = oo_reveal_weight(model, slot->hidden);
    }
    thaw_trained(binder);
    for (int i = 0; i < binder->slots.count; i++) {
        oo_slot *slot = binder->slots.items[i];
        if (!slot->bound && slot->is_empty)
            slot->bound = oo_optional_state_start(slot->value);
        if (slot->bound)
            fill(model->ctx, slot->value, slot->bound);
    }
    for (int i = binder->slots.count - 1; conceals && i >= 0; i--) {
        const oo_slot *slot = binder->slots.items[i];
        if (slot->bound && slot->is_empty) {
            oo_undeclare_tie(slot->value);
            oo_conceal_input(slot->value);
        }
    }
}

static oo_binder new_binder(oo_run *run)
{
    oo_raise_ir_version(run->model, 4);
    oo_assign_names(run->model);
    oo_binder binder = {
        .run = run,
        .path = oo_option_text(run, "file", NULL),
        .survey = oo_survey_weights(run->scratch, run->model),
        .slot_by_name = {.arena = run->scratch},
        .offer_by_name = {.arena = run->scratch},
        .mismatched = {.text = {.arena = run->scratch}},
    };
    find_slots(&binder);
    return binder;
}

bool oo_bind_trained(oo_run *run, oo_named_tensors trained)
{
    oo_binder binder = new_binder(run);
    for (int i = 0; i < trained.count; i++) {
        const char *name = oo_json_spelling(run->scratch, trained.items[i].name);
        oo_slot *slot = oo_map_get_name(&binder.slot_by_name, name);
        if (!slot)
            return false;
        oo_offer_to_slot(&binder, slot, name, trained.items[i].tensor);
    }
    if (binder.mismatched.count)
        return false;
    oo_freeze_merged(&binder);
    fill_slots(&binder);
    return true;
}

static void bind_weights(oo_run *run)
{
    oo_binder binder = new_binder(run);
    oo_prefix_change change = read_offers(&binder);
    oo_refuse_rewritten(&binder);
    match_by_name(&binder);
    oo_bind_derived(&binder);
    if (!binder.mismatched.count)
        oo_settle_merged(&binder);
    findings found = take_stock(&binder);
    check(&binder, &found);

    fill_slots(&binder);
    oo_drop_idle_signature(run->model);
    if (*change.removed || *change.added)
        oo_report(run, "bind-weights: read %s as %s at the start of the file's names",
                  oo_quoted(run->scratch, change.removed), oo_quoted(run->scratch, change.added));
    oo_report(run, "bound %d weights; %d missing, %d extra", found.bound,
              found.unfilled.count + found.kept.count, found.extra.count);
}

const oo_pass oo_pass_bind_weights = {
    .name = "bind-weights",
    .summary = "fill or replace weights by name",
    .details =
        "A tensor of another shape or of a wider type is an error. So is a weight that would be\n"
        "left without a value, or that a pass or the exporter has built into others.\n"
        "Other missing weights, and extra ones, give a warning. Filled\n"
        "inputs become constants, except in a training graph, where they become defaults.",
    .options =
        (const oo_option[]){
            {.name = "file",
             .kind = OO_OPTION_TEXT,
             .summary = "a safetensors file",
             .required = true},
            {.name = "partial",
             .kind = OO_OPTION_BOOL,
             .summary = "let weights stay without a value, and the file hold other layers"},
            {.name = "rewritten",
             .kind = OO_OPTION_BOOL,
             .summary = "the file was trained from this model, after passes rewrote its weights"},
            {.name = "merged",
             .kind = OO_OPTION_BOOL,
             .summary = "equal weights that the file lacks were trained as one, and not frozen"},
            {0},
        },
    .run = bind_weights,
};
