#include "runtime/train/supplied_inputs.h"

#include <string.h>

#include "base/strings.h"
#include "ir/graph/signature.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "passes/analysis/decoder.h"
#include "passes/analysis/named_values.h"

/* Planning. */

/* As "decoder_input_ids" is for "decoder_attention_mask". NULL unless the name has that ending. */
static const oo_value *sibling(oo_arena *arena, const oo_model *model, const char *name,
                               const char *ending, const char *other_ending)
{
    size_t size = strlen(name), cut = strlen(ending);
    if (size < cut || strcmp(name + size - cut, ending) != 0)
        return NULL;
    return oo_input_named(model->graph,
                          oo_format(arena, "%.*s%s", (int)(size - cut), name, other_ending));
}

static const oo_value *tokens_of(oo_arena *arena, const oo_model *model, const char *name,
                                 const char *ending)
{
    static const char *const endings[] = {"input_ids", "inputs_embeds", "hidden_states"};
    for (int i = 0; i < OO_COUNT(endings); i++) {
        const oo_value *tokens = sibling(arena, model, name, ending, endings[i]);
        if (oo_rank(tokens) >= 2)
            return tokens;
    }
    return NULL;
}

/* A series of measurements may be called the past too, and is no cache. */
static oo_decoder find_text_decoder(oo_arena *arena, const oo_model *model)
{
    oo_decoder decoder = oo_find_decoder(arena, model);
    const oo_value *tokens = decoder.tokens;
    bool is_text = tokens && decoder.caches.count && !oo_value_note(tokens, OO_LABELS_KEY) &&
                   (oo_dtype_is_integer(oo_dtype_of(tokens)) || strstr(tokens->name, "embeds"));
    return is_text ? decoder : (oo_decoder){0};
}

/* NULL unless all sizes are known but that of one axis, the batch's. */
static const int64_t *empty_cache_dims(oo_arena *arena, const oo_value *cache)
{
    int rank = oo_rank(cache), length = oo_cache_length_axis(cache), unknown = 0;
    int64_t *dims = OO_NEW_ARRAY(arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = axis == length ? oo_cache_window(cache) : oo_static_dim(cache, axis);
        if (dims[axis] < 0 && axis == rank - 1)
            dims[axis] = oo_cache_head_size(cache);
        unknown += dims[axis] < 0;
    }
    return unknown <= 1 && dims[rank - 1] >= 0 ? dims : NULL;
}

/* The layers of a hybrid decoder that do not attend carry a state of a fixed size, as from
 * "present.0.conv" to "past.0.conv". It starts as zeros. NULL for any other input. */
static const int64_t *fixed_state_dims(oo_arena *arena, const oo_model *model,
                                       const oo_value *input)
{
    static const char *const starts[] = {"past_key_values", "past"};
    const char *rest = NULL;
    for (int i = 0; !rest && i < OO_COUNT(starts); i++)
        if (strncmp(input->name, starts[i], strlen(starts[i])) == 0)
            rest = input->name + strlen(starts[i]);
    bool returns = false;
    for (int i = 0; rest && i < model->graph->outputs.count; i++) {
        const char *name = model->graph->outputs.items[i]->use.value->name;
        returns |=
            oo_glob_matches("present*", name) && oo_same_text(name + strlen("present"), rest);
    }
    if (!returns || oo_rank(input) < 2 || !oo_dtype_is_float(oo_dtype_of(input)))
        return NULL;
    int64_t *dims = OO_NEW_ARRAY(arena, int64_t, oo_rank(input));
    for (int axis = 0; axis < oo_rank(input); axis++) {
        dims[axis] = oo_static_dim(input, axis);
        if (dims[axis] < 0 && axis > 0)
            return NULL;
    }
    return dims;
}

/* An attention that rotates by itself takes a row of its tables for each token. Zero for others. */
static int64_t rotary_rows(const oo_value *cache)
{
    OO_FOR_EACH_USE (use, cache)
        for (int i = 0; use->node && i < use->node->input_count; i++) {
            const oo_value *table = oo_input(use->node, i);
            if (oo_rank(table) == 2 && oo_role_of_use(&use->node->inputs[i]) == OO_OPERAND_ROTARY &&
                oo_static_dim(table, 0) > 0)
                return oo_static_dim(table, 0);
        }
    return 0;
}

static bool counts_ones(const oo_decoder *decoder)
{
    enum {
        ATTENTION_BIAS = 10
    };
    for (int i = 0; i < decoder->caches.count; i++)
        OO_FOR_EACH_USE (use, decoder->caches.items[i])
            if (use->node && oo_same_text(use->node->op_type, "GroupQueryAttention") &&
                !oo_input(use->node, ATTENTION_BIAS))
                return true;
    return false;
}

static void note_cache(oo_supply *supply, const oo_decoder *decoder)
{
    for (int i = 0; !supply->cache && i < decoder->caches.count; i++) {
        const oo_value *cache = decoder->caches.items[i];
        if (!oo_cache_window(cache)) {
            supply->cache = cache->name;
            supply->cache_axis = oo_cache_length_axis(cache);
        }
    }
}

static oo_supply plan(oo_arena *scratch, const oo_model *model, const oo_value *input)
{
    oo_decoder decoder = find_text_decoder(scratch, model);
    oo_supply supply = {.dtype = oo_dtype_of(input), .rank = oo_rank(input)};
    const char *name = input->name;
    const oo_value *tokens = decoder.tokens,
                   *masked = tokens_of(scratch, model, name, "attention_mask"),
                   *placed = tokens_of(scratch, model, name, "position_ids");
    /* A merged decoder does not read an encoder's cache while its switch is off. */
    bool may_be_empty = tokens && (decoder.cache_switch || !strstr(name, "encoder"));
    const int64_t *state = may_be_empty ? fixed_state_dims(model->ctx->arena, model, input) : NULL;
    if (may_be_empty && oo_cache_length_axis(input) >= 0) {
        supply.dims = empty_cache_dims(model->ctx->arena, input);
        supply.kind = supply.dims ? OO_SUPPLY_CACHE : OO_SUPPLY_NONE;
        /* Positions of the caller's may start anew within a sequence. */
        supply.longest = oo_input_named(model->graph, "position_ids") ? 0 : rotary_rows(input);
    } else if (state) {
        supply.dims = state;
        supply.kind = OO_SUPPLY_CACHE;
    } else if (input == decoder.cache_switch && supply.rank <= 1 && supply.rank >= 0) {
        supply.kind = OO_SUPPLY_CACHE_SWITCH;
    } else if (supply.rank == 2 &&
               (masked || (input == decoder.mask && oo_dtype_is_integer(supply.dtype)))) {
        supply.kind = OO_SUPPLY_MASK;
        tokens = masked ? masked : tokens;
        supply.pads_right = tokens == decoder.tokens && counts_ones(&decoder);
    } else if (supply.rank == 2 && placed) {
        const oo_value *mask = sibling(scratch, model, name, "position_ids", "attention_mask");
        supply.kind = OO_SUPPLY_POSITIONS;
        supply.mask = oo_rank(mask) == 2 ? mask->name : NULL;
        tokens = placed;
    } else if (supply.rank == 1 && tokens && oo_same_text(name, "cache_position")) {
        supply.kind = OO_SUPPLY_POSITIONS;
    }
    if (supply.kind == OO_SUPPLY_NONE)
        return (oo_supply){0};
    supply.tokens = tokens->name;
    if (tokens == decoder.tokens)
        note_cache(&supply, &decoder);
    return supply;
}

oo_supply oo_plan_supply(const oo_model *model, const oo_value *input)
{
    oo_arena *scratch = oo_arena_open(model->ctx);
    oo_supply supply = plan(scratch, model, input);
    oo_arena_close(scratch);
    return supply;
}

/* Making. */

static int64_t cached_length(const oo_supply *supply, const oo_map *batch)
{
    const oo_tensor *cache = supply->cache ? oo_map_get_name(batch, supply->cache) : NULL;
    return cache ? cache->dims[supply->cache_axis] : 0;
}

int64_t oo_total_length(const oo_supply *supply, const oo_map *batch)
{
    const oo_tensor *tokens = oo_map_get_name(batch, supply->tokens);
    return cached_length(supply, batch) + tokens->dims[1];
}

/* As generation counts them: padding takes no position. */
static const oo_tensor *positions(oo_arena *arena, const oo_supply *supply, const oo_map *batch)
{
    const oo_tensor *tokens = oo_map_get_name(batch, supply->tokens);
    const oo_tensor *mask = supply->mask ? oo_map_get_name(batch, supply->mask) : NULL;
    int64_t past = cached_length(supply, batch), length = tokens->dims[1];
    int64_t rows = supply->rank == 1 ? 1 : tokens->dims[0];
    void *payload = NULL;
    const oo_tensor *result =
        oo_tensor_new(arena, supply->dtype,
                      supply->rank == 1 ? OO_INTS(length) : OO_INTS(rows, length), &payload);
    for (int64_t row = 0; result->count && row < rows; row++) {
        for (int64_t at = 0, seen = 0; at < past + length; at++) {
            bool counts = !mask || oo_tensor_double(mask, row * (past + length) + at) != 0;
            if (at >= past)
                oo_store_int(supply->dtype, payload, row * length + at - past, counts ? seen : 0);
            seen += counts;
        }
    }
    return result;
}

const oo_tensor *oo_supplied_tensor(oo_arena *arena, const oo_supply *supply, const oo_map *batch)
{
    if (supply->kind == OO_SUPPLY_POSITIONS)
        return positions(arena, supply, batch);
    int64_t rows = ((const oo_tensor *)oo_map_get_name(batch, supply->tokens))->dims[0];
    if (supply->kind == OO_SUPPLY_MASK)
        return oo_tensor_filled(arena, supply->dtype, OO_INTS(rows, oo_total_length(supply, batch)),
                                1);
    if (supply->kind == OO_SUPPLY_CACHE_SWITCH)
        return oo_tensor_filled(arena, OO_BOOL, (oo_ints){(const int64_t[]){1}, supply->rank},
                                cached_length(supply, batch) > 0);
    int64_t *dims = OO_NEW_ARRAY(arena, int64_t, supply->rank);
    for (int axis = 0; axis < supply->rank; axis++)
        dims[axis] = supply->dims[axis] < 0 ? rows : supply->dims[axis];
    return oo_tensor_filled(arena, supply->dtype, (oo_ints){dims, supply->rank}, 0);
}
