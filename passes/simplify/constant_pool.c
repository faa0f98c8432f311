#include "passes/simplify/constant_pool.h"

#include "ir/graph/edit.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/analysis/parameters.h"

enum {
    HASHED_BYTES = 1 << 16
};

static uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t hash_tensor(oo_ctx *ctx, const oo_tensor *tensor)
{
    uint64_t hash = hash_bytes(tensor->dtype, tensor->dims, tensor->rank * sizeof(int64_t));
    if (tensor->dtype == OO_STRING) {
        const oo_bytes *strings = tensor->data;
        for (int64_t i = 0; i < tensor->count; i++)
            hash = hash_bytes(hash, strings[i].data, strings[i].size + 1);
        return hash;
    }
    size_t size = tensor->size < HASHED_BYTES ? tensor->size : HASHED_BYTES;
    if (tensor->data)
        return hash_bytes(hash, tensor->data, size);
    oo_arena *scratch = oo_arena_open(ctx);
    void *start = oo_alloc_raw(scratch, size);
    oo_tensor_read(ctx, tensor, 0, size, start);
    hash = hash_bytes(hash, start, size);
    oo_arena_close(scratch);
    return hash;
}

oo_value **oo_pool_find(oo_constant_pool *pool, oo_graph *graph, const oo_tensor *tensor)
{
    oo_ctx *ctx = oo_graph_ctx(graph);
    if (!oo_tensor_available(ctx, tensor))
        return NULL;
    uint64_t hash = hash_tensor(ctx, tensor);
    oo_value **own = NULL;
    for (oo_graph *scope = graph; scope; scope = oo_graph_parent(scope)) {
        uint64_t key[] = {hash, (uintptr_t)scope};
        oo_value **slot = (oo_value **)oo_map_slot(&pool->values, key, sizeof key);
        if (*slot && !(*slot)->initializer)
            *slot = NULL; /* it has been pruned */
        if (*slot)
            return oo_tensor_equal(ctx, (*slot)->initializer, tensor) ? slot : NULL;
        own = own ? own : slot;
    }
    return own;
}

bool oo_is_plain_constant(const oo_tensor *tensor)
{
    if (tensor->size > HASHED_BYTES)
        return false;
    return tensor->rank == 0 || tensor->dtype == OO_INT64 || tensor->dtype == OO_INT32 ||
           tensor->dtype == OO_BOOL || tensor->dtype == OO_STRING;
}

typedef struct {
    oo_constant_pool *pool;
    bool merge;
    int merged;
} pooling;

static void pool_graph(oo_graph *graph, void *argument)
{
    pooling *state = argument;
    OO_FOR_EACH_INITIALIZER (value, graph) {
        const oo_tensor *tensor = oo_stored_constant(value);
        if (!tensor || !value->uses || !oo_is_plain_constant(tensor) || oo_exported_kind(value) ||
            oo_is_graph_output(value))
            continue;
        oo_value **twin = oo_pool_find(state->pool, graph, tensor);
        if (twin && !*twin) {
            *twin = value;
        } else if (twin && state->merge) {
            oo_replace_value(value, *twin);
            oo_prune_value(value);
            state->merged++;
        }
    }
}

int oo_pool_initializers(oo_constant_pool *pool, oo_model *model, bool merge)
{
    pooling state = {.pool = pool, .merge = merge};
    oo_visit_graphs(model->graph, pool_graph, &state);
    pool->complete = true;
    return state.merged;
}

oo_value *oo_store_constant(oo_constant_pool *pool, oo_graph *graph, const oo_tensor *tensor,
                            bool share)
{
    if (graph->owner)
        oo_raise_ir_version(graph->model, 4); /* below that it would have to be an input */
    if (share && !pool->complete)
        oo_pool_initializers(pool, graph->model, false);
    oo_value **twin = share ? oo_pool_find(pool, graph, tensor) : NULL;
    if (twin && *twin)
        return *twin;
    oo_value *fresh = oo_add_initializer(graph, NULL, tensor);
    oo_infer_source(fresh);
    if (twin)
        *twin = fresh;
    return fresh;
}

oo_value *oo_replace_with_constant(oo_constant_pool *pool, oo_value *old, const oo_tensor *tensor,
                                   bool share)
{
    /* An output of the model becomes an initializer of its own, and must not become an input. */
    bool is_output = !old->graph->owner && oo_is_graph_output(old);
    if (is_output)
        oo_raise_ir_version(old->graph->model, 4);
    oo_value *fresh = oo_store_constant(pool, old->graph, tensor, share && !is_output);
    oo_replace_value(old, fresh);
    return fresh;
}

void oo_inherit_weight_name(oo_value *weight, oo_value *source)
{
    if (!source || !source->name || source->uses || source->initializer || source->producer ||
        oo_is_graph_output(weight))
        return;
    weight->name = source->name;
    source->name = NULL;
    if (source->info && source->info->notes) {
        weight->info = source->info;
        weight->info->type = weight->type;
    }
}

bool oo_widens_weight(const oo_tensor *tensor, oo_dtype to)
{
    int bits = oo_dtype_bits(tensor->dtype);
    bool is_narrow = bits <= 16 || tensor->dtype == OO_UINT32; /* the words of packed codes */
    return tensor->count > OO_TINY_TENSOR && tensor->dtype != OO_BOOL && is_narrow &&
           oo_dtype_bits(to) > bits;
}
