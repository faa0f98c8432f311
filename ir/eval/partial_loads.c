/* Loads part of a large operand, so that cutting a weight into pieces reads it about once. */
#include "ir/eval/kernel.h"

enum {
    MOST_KEPT = 16,
    /* A range is read by itself if at least one in so many of its elements is used. */
    SPARSEST_RANGE = 4,
    /* So many elements of any type fill whole bytes. */
    ALIGNMENT = 8,
};

/* A payload whose parts are scattered, or that must be computed whole. It stays in memory from its
 * second load until as many elements were taken as it has. */
typedef struct {
    const oo_source *source;
    uint64_t offset;
    size_t size;
    int64_t untaken;
    uint64_t last_use;
    bool loading;
    const void *data;
    oo_arena *arena;
} kept_payload;

struct oo_kept_payloads {
    kept_payload items[MOST_KEPT];
    uint64_t uses;
};

static void forget(kept_payload *kept)
{
    if (kept->arena)
        oo_arena_reset(kept->arena);
    *kept = (kept_payload){.arena = kept->arena};
}

static bool is_payload_of(const kept_payload *kept, const oo_tensor *tensor)
{
    return kept->source == tensor->source && kept->offset == tensor->offset &&
           kept->size == tensor->size;
}

/* The tensor's entry, else the one that was used longest ago; NULL if all are being loaded. */
static kept_payload *find_place(struct oo_kept_payloads *all, const oo_tensor *tensor)
{
    kept_payload *oldest = NULL;
    for (kept_payload *kept = all->items; kept < all->items + MOST_KEPT; kept++) {
        if (kept->loading)
            continue;
        if (kept->untaken <= 0)
            forget(kept);
        if (is_payload_of(kept, tensor))
            return kept;
        if (!oldest || kept->last_use < oldest->last_use)
            oldest = kept;
    }
    return oldest;
}

/* The result lasts until the next call. */
static const void *load_whole(oo_arena *scratch, const oo_tensor *tensor, int64_t used)
{
    oo_ctx *ctx = oo_arena_ctx(scratch);
    if (!ctx->kept_payloads)
        ctx->kept_payloads = OO_NEW(ctx->arena, struct oo_kept_payloads);
    kept_payload *kept = find_place(ctx->kept_payloads, tensor);
    if (!kept)
        return oo_tensor_load(scratch, tensor)->data;
    if (!is_payload_of(kept, tensor)) {
        forget(kept);
        kept->source = tensor->source;
        kept->offset = tensor->offset;
        kept->size = tensor->size;
        kept->untaken = tensor->count;
    } else if (!kept->data) {
        kept->arena = kept->arena ? kept->arena : oo_arena_lasting(ctx);
        kept->loading = true; /* its recipe may cut other tensors */
        kept->data = oo_tensor_load(kept->arena, tensor)->data;
        kept->loading = false;
    }
    kept->last_use = ++ctx->kept_payloads->uses;
    kept->untaken -= used;
    return kept->data ? kept->data : oo_tensor_load(scratch, tensor)->data;
}

int64_t oo_eval_load_part(oo_eval *eval, int64_t first, int64_t end, int64_t used)
{
    const oo_tensor *whole = eval->inputs[0];
    if (eval->checking || whole->data || !whole->source)
        return 0;
    bool by_itself = !whole->source->computed && (end - first) / SPARSEST_RANGE <= used;
    first = by_itself ? first - first % ALIGNMENT : 0;
    end = by_itself ? end : whole->count;
    oo_tensor *part = oo_tensor_header(eval->scratch, whole->dtype, OO_INTS(end - first));
    if (by_itself) {
        part->source = whole->source;
        part->offset = whole->offset + oo_payload_size(whole->dtype, first);
    } else {
        part->data = load_whole(eval->scratch, whole, used);
    }
    eval->inputs[0] = part;
    return first;
}
