#include "runtime/fit/fingerprint.h"

#include "base/random.h"
#include "io/io.h"
#include "ir/graph/value_queries.h"

#include <string.h>

enum {
    PIECE_SIZE = 1 << 16,
    MOST_PIECES = 1 << 10,
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return oo_random_bits(hash ^ word, 0);
}

static uint64_t mix_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, (const char *)data + at, sizeof word);
        else
            memcpy(&word, (const char *)data + at, size - at);
        hash = mix(hash, word);
    }
    return mix(hash, size);
}

uint64_t oo_fingerprint_text(uint64_t hash, const char *text)
{
    return mix_bytes(hash, text, strlen(text));
}

/* Of the pieces that start at multiples of `stride`. */
static uint64_t mix_tensor(oo_ctx *ctx, uint64_t hash, const oo_tensor *tensor, size_t stride)
{
    hash = mix_bytes(mix(hash, tensor->dtype), tensor->dims, tensor->rank * sizeof(int64_t));
    if (tensor->dtype == OO_STRING || !tensor->size)
        return hash;
    oo_arena *arena = oo_arena_open(ctx);
    if (!tensor->data && tensor->source->computed)
        tensor = oo_tensor_load(arena, tensor);
    char *piece = oo_alloc_raw(arena, PIECE_SIZE);
    for (size_t at = 0; at < tensor->size; at += stride) {
        size_t size = tensor->size - at < PIECE_SIZE ? tensor->size - at : PIECE_SIZE;
        oo_tensor_read(ctx, tensor, at, size, piece);
        hash = mix_bytes(hash, piece, size);
    }
    oo_arena_close(arena);
    return hash;
}

uint64_t oo_fingerprint_tensor(oo_ctx *ctx, uint64_t hash, const oo_tensor *tensor)
{
    return mix_tensor(ctx, hash, tensor, PIECE_SIZE);
}

uint64_t oo_fingerprint_sample(oo_ctx *ctx, uint64_t hash, const oo_tensor *tensor)
{
    size_t stride = tensor->size / MOST_PIECES;
    return mix_tensor(ctx, hash, tensor, stride > PIECE_SIZE ? stride : PIECE_SIZE);
}

uint64_t oo_fingerprint_status(uint64_t hash, const struct stat *file)
{
    const int64_t facts[] = {(int64_t)file->st_ino, file->st_size,        file->st_mtim.tv_sec,
                             file->st_mtim.tv_nsec, file->st_ctim.tv_sec, file->st_ctim.tv_nsec};
    return mix_bytes(hash, facts, sizeof facts);
}

static void mix_printed(void *hash, const void *data, size_t size)
{
    *(uint64_t *)hash = mix_bytes(*(uint64_t *)hash, data, size);
}

static void mix_weights(oo_graph *graph, void *argument)
{
    uint64_t *hash = argument;
    oo_ctx *ctx = graph->model->ctx;
    for (const oo_value *value = graph->first_initializer; value; value = value->next_initializer)
        if (value->initializer)
            *hash = oo_fingerprint_tensor(ctx, *hash, value->initializer);
    for (const oo_node *node = graph->first; node; node = node->next) {
        const oo_tensor *constant = oo_constant_node_tensor(node);
        if (constant)
            *hash = oo_fingerprint_tensor(ctx, *hash, constant);
    }
}

uint64_t oo_fingerprint_model(uint64_t hash, oo_model *model)
{
    oo_print_model(model, (oo_sink){mix_printed, &hash}, true);
    oo_visit_model(model, mix_weights, &hash);
    return hash;
}
