/* A checkpoint from the user's own loop does not say whether the model was simplified before it was
 * trained. Simplifying a copy shows what such a file would look like. */
#include "base/json.h"
#include "passes/analysis/weights/rewritten_weights.h"
#include "passes/surgery/bind_weights/binder.h"
#include "passes/surgery/bind_weights/trial_run.h"

enum {
    MOST_COMPARED = 16, /* tensors */
    SAMPLE = 1 << 16,   /* elements of each */
    FEWEST_TELLING = 4, /* fewer elements come near others by chance */
};
/* Ratios of sums of squares. */
static const double much_nearer = 0.25, related = 0.5, same = 1e-8;

/* Sums of squares: of one model's weights, and of their distance from the file's. */
typedef struct {
    double size, distance;
} side;

typedef struct {
    oo_listing rewritten; /* in the file, and of another meaning in the simplified model */
    oo_listing lacking;   /* parameters that neither the file nor the simplified model has */
    bool is_of_original, is_of_simplified; /* by a name or shape that only one of them has */
    side original, simplified;
    double change; /* between the two models */
    int64_t elements;
} evidence;

static const oo_tensor *sample_of(oo_arena *arena, const oo_tensor *tensor)
{
    void *payload;
    oo_tensor *start = oo_tensor_new(
        arena, tensor->dtype, OO_INTS(tensor->count < SAMPLE ? tensor->count : SAMPLE), &payload);
    oo_tensor_read(oo_arena_ctx(arena), tensor, 0, start->size, payload);
    return start;
}

static void add_element(side *model, double own, double offered)
{
    model->size += own * own;
    model->distance += (own - offered) * (own - offered);
}

static void measure(oo_ctx *ctx, const oo_tensor *offered, const oo_tensor *original,
                    const oo_tensor *simplified, evidence *found)
{
    const oo_tensor *all[] = {offered, original, simplified};
    for (int i = 0; i < OO_COUNT(all); i++)
        if (!all[i]->count || !oo_dtype_is_differentiable(all[i]->dtype) ||
            !oo_tensor_available(ctx, all[i]))
            return;
    oo_arena *arena = oo_arena_open(ctx);
    for (int i = 0; i < OO_COUNT(all); i++)
        all[i] = sample_of(arena, all[i]);
    for (int64_t i = 0; i < all[0]->count; i++) {
        double before = oo_tensor_double(all[1], i), after = oo_tensor_double(all[2], i);
        add_element(&found->original, before, oo_tensor_double(all[0], i));
        add_element(&found->simplified, after, oo_tensor_double(all[0], i));
        found->change += (after - before) * (after - before);
    }
    found->elements += all[0]->count;
    oo_arena_close(arena);
}

static bool same_shape(const oo_tensor *a, const oo_tensor *b)
{
    return oo_ints_equal(oo_tensor_dims(a), oo_tensor_dims(b));
}

/* The slot's weight has become `simplified`, or with NULL has been built into others. */
static void weigh(const oo_binder *binder, const oo_slot *slot, const oo_tensor *simplified,
                  evidence *found)
{
    const oo_offer *offer = oo_map_get_name(&binder->offer_by_name, slot->name);
    if (!offer) {
        if (!simplified && slot->role == OO_ROLE_PARAMETER)
            oo_list_name(&found->lacking, slot->name, "");
    } else if (!simplified || !same_shape(offer->tensor, simplified)) {
        found->is_of_original = true;
    } else if (simplified != slot->present && same_shape(simplified, slot->present)) {
        if (found->rewritten.count < MOST_COMPARED && !found->is_of_original)
            measure(binder->run->ctx, offer->tensor, slot->present, simplified, found);
        oo_list_name(&found->rewritten, slot->name, "");
    }
}

static evidence gather_evidence(const oo_binder *binder, oo_model *simplified)
{
    oo_arena *arena = binder->run->scratch;
    evidence found = {.rewritten = {.text = {.arena = arena}},
                      .lacking = {.text = {.arena = arena}}};
    oo_values stored = oo_survey_weights(arena, simplified).stored;
    oo_map by_name = {.arena = arena};
    for (int i = 0; i < stored.count; i++) {
        if (!stored.items[i]->name)
            continue;
        const char *name = oo_json_spelling(arena, stored.items[i]->name);
        *oo_map_name_slot(&by_name, name) = stored.items[i];
        const oo_offer *offer = oo_map_get_name(&binder->offer_by_name, name);
        if (offer && !oo_map_get_name(&binder->slot_by_name, name) &&
            stored.items[i]->initializer && oo_dtype_is_float(offer->tensor->dtype) &&
            offer->tensor->rank > 0 && same_shape(offer->tensor, stored.items[i]->initializer)) {
            found.is_of_simplified = true;
            oo_list_name(&found.rewritten, name, "");
        }
    }
    oo_rewritten before = oo_rewritten_in(arena, binder->run->model);
    oo_rewritten after = oo_rewritten_in(arena, simplified);
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        const oo_value *heir = oo_map_get_name(&by_name, slot->name);
        if (slot->present &&
            oo_times_rewritten(&after, slot->name) > oo_times_rewritten(&before, slot->name))
            weigh(binder, slot, heir ? oo_stored_tensor(heir) : NULL, &found);
    }
    return found;
}

/* Trained weights stay near those that they started from. */
static bool started_from(const evidence *found, side own, side other)
{
    return found->elements >= FEWEST_TELLING && own.distance < related * own.size &&
           own.distance < much_nearer * other.distance;
}

static void refuse_if_trained_after(oo_binder *binder, const char *pipeline)
{
    oo_model *simplified = oo_try_pipeline(binder->run->model, pipeline);
    if (!simplified)
        return;
    evidence found = gather_evidence(binder, simplified);
    if (found.is_of_original)
        return;
    const char *hint = "bind into the simplified model, with rewritten=true; if the file was "
                       "trained from this model, say partial=true";
    if (found.is_of_simplified)
        oo_refuse_binding(binder, "these fit the model only once simplify has rewritten it",
                          &found.rewritten, hint);
    if (found.change < same * found.original.size ||
        started_from(&found, found.original, found.simplified))
        return;
    if (found.lacking.count)
        oo_refuse_binding(binder,
                          oo_format(binder->run->scratch,
                                    "the file lacks %s, as one of a simplified model does, in "
                                    "which these have another meaning",
                                    oo_listed_names(&found.lacking)),
                          &found.rewritten, hint);
    if (started_from(&found, found.simplified, found.original))
        oo_refuse_binding(binder,
                          "these are much nearer to what simplify makes of the model's weights "
                          "than to those weights",
                          &found.rewritten, hint);
}

/* Only a weight that has a value can be rewritten. */
static bool replaces_any_weight(const oo_binder *binder)
{
    for (int i = 0; i < binder->slots.count; i++) {
        const oo_slot *slot = binder->slots.items[i];
        if (slot->present && oo_map_get_name(&binder->offer_by_name, slot->name))
            return true;
    }
    return false;
}

void oo_refuse_simplified_origin(oo_binder *binder)
{
    if (oo_is_training_graph(binder->run->model->graph) || !replaces_any_weight(binder))
        return;
    refuse_if_trained_after(binder, "simplify");
    refuse_if_trained_after(binder, "decompose,simplify");
}
