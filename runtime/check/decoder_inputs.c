#include "runtime/check/decoder_inputs.h"

#include <string.h>

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

static bool is_called(const oo_value *input, const char *part)
{
    return input->name && strstr(input->name, part);
}

static bool is_dynamic(const oo_value *input, int axis)
{
    return oo_static_dim(input, axis) < 0;
}

/* The dynamic axis along which a Concat appends to the input; or -1. */
static int appended_axis(const oo_value *input)
{
    OO_FOR_EACH_USE (use, input) {
        if (!use->node || use->node->op != OO_OP_Concat || use != use->node->inputs)
            continue;
        int64_t axis = oo_get_int(use->node, "axis", 0);
        if (oo_normalize_axis(&axis, oo_rank(input)) && axis > 0 && is_dynamic(input, (int)axis))
            return (int)axis;
    }
    return -1;
}

/* The axis that counts a cache's tokens; -1 if the input is no cache that grows. */
static int length_axis(const oo_value *input)
{
    int rank = oo_rank(input);
    if (rank < 3 || !oo_dtype_is_float(oo_dtype_of(input)))
        return -1;
    bool named = is_called(input, "past") || is_called(input, "cache");
    if ((named || rank == 4) && appended_axis(input) >= 0)
        return appended_axis(input);
    return named && is_dynamic(input, rank - 2) ? rank - 2 : -1;
}

static bool has_foreign_reader(const oo_value *input)
{
    OO_FOR_EACH_USE (use, input)
        if (use->node && use->node->op == OO_OP_UNKNOWN && !oo_callee(use->node))
            return true;
    return false;
}

/* A cache that holds just a window of the tokens has that size from the start. Zero for others. */
static int64_t window_of(const oo_value *cache)
{
    OO_FOR_EACH_USE (use, cache)
        if (use->node && oo_get_int(use->node, "sliding_window_cache", 0))
            return oo_get_int(use->node, "local_window_size", 0);
    return 0;
}

oo_decoder oo_find_decoder(oo_arena *arena, const oo_model *model)
{
    oo_decoder decoder = {0};
    for (int i = 0; i < model->graph->inputs.count; i++) {
        oo_value *input = model->graph->inputs.items[i];
        /* What belongs to an encoder has the length of its text, which does not grow. */
        if (input->initializer || is_called(input, "encoder"))
            continue;
        if (length_axis(input) >= 0) {
            OO_PUSH(arena, &decoder.caches, input);
            decoder.fused |= has_foreign_reader(input);
        } else if (oo_dtype_of(input) == OO_BOOL && is_called(input, "cache")) {
            decoder.cache_switch = input;
        } else if (oo_rank(input) >= 2 && is_called(input, "mask")) {
            if (!decoder.mask && is_dynamic(input, oo_rank(input) - 1))
                decoder.mask = input;
        } else if (oo_rank(input) >= 2 && !decoder.tokens) {
            decoder.tokens = input;
        }
    }
    return decoder.tokens ? decoder : (oo_decoder){0};
}

static bool hides_head_size(const oo_value *cache)
{
    int last = oo_rank(cache) - 1;
    return is_dynamic(cache, last) && length_axis(cache) != last;
}

bool oo_hides_head_size(const oo_decoder *decoder)
{
    for (int i = 0; i < decoder->caches.count; i++)
        if (hides_head_size(decoder->caches.items[i]))
            return true;
    return false;
}

void oo_size_decoder(oo_trial *trial, const oo_decoder *decoder, int past)
{
    /* Such kernels take the lengths from the number of ones. */
    trial->pads_nothing = decoder->fused;
    const oo_tensor *tokens = oo_trial_tensor(trial, decoder->tokens);
    const oo_value *first = NULL; /* of the caches that grow */
    for (int i = 0; i < decoder->caches.count; i++) {
        const oo_value *cache = decoder->caches.items[i];
        int64_t window = window_of(cache);
        oo_trial_size_axis(trial, cache, length_axis(cache), window > 0 ? window : past);
        first = first || window > 0 ? first : cache;
        if (decoder->head_size && hides_head_size(cache))
            oo_trial_size_axis(trial, cache, oo_rank(cache) - 1, decoder->head_size);
    }
    /* The user's inputs, or fixed sizes, may have overruled `past`. */
    const oo_tensor *cache = first ? oo_trial_tensor(trial, first) : NULL;
    if (!tokens || tokens->rank < 2 || (first && (!cache || cache->rank != oo_rank(first))))
        return; /* the runtime will say what is wrong with them */
    int64_t cached = cache ? cache->dims[length_axis(first)] : past;
    if (decoder->mask)
        oo_trial_size_axis(trial, decoder->mask, oo_rank(decoder->mask) - 1,
                           cached + tokens->dims[1]);
    trial->truth = decoder->cache_switch ? cached > 0 : trial->truth;
}
