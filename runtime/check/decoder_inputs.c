#include "runtime/check/decoder_inputs.h"

#include "ir/graph/value_queries.h"

static bool hides_head_size(const oo_value *cache)
{
    int last = oo_rank(cache) - 1;
    return oo_static_dim(cache, last) < 0 && oo_cache_length_axis(cache) != last;
}

bool oo_hides_head_size(const oo_decoder *decoder)
{
    for (int i = 0; i < decoder->caches.count; i++)
        if (hides_head_size(decoder->caches.items[i]) &&
            oo_cache_head_size(decoder->caches.items[i]) < 0)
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
        int64_t window = oo_cache_window(cache);
        oo_trial_size_axis(trial, cache, oo_cache_length_axis(cache), window > 0 ? window : past);
        first = first || window > 0 ? first : cache;
        int64_t told = oo_cache_head_size(cache), head_size = told > 0 ? told : decoder->head_size;
        if (head_size && hides_head_size(cache))
            oo_trial_size_axis(trial, cache, oo_rank(cache) - 1, head_size);
    }
    /* The user's inputs, or fixed sizes, may have overruled `past`. */
    const oo_tensor *cache = first ? oo_trial_tensor(trial, first) : NULL;
    if (!tokens || tokens->rank < 2 || (first && (!cache || cache->rank != oo_rank(first))))
        return; /* the runtime will say what is wrong with them */
    int64_t cached = cache ? cache->dims[oo_cache_length_axis(first)] : past;
    if (decoder->mask)
        oo_trial_size_axis(trial, decoder->mask, oo_rank(decoder->mask) - 1,
                           cached + tokens->dims[1]);
    trial->truth = decoder->cache_switch ? cached > 0 : trial->truth;
}
