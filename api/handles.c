#include "api/handles.h"

const void *oo_api_lend(oo_ctx *ctx, oo_handle_kind kind, const void *object)
{
    if (!object)
        return NULL;
    if (kind == OO_HANDLE_SPARSE) {
        oo_api_lend(ctx, OO_HANDLE_TENSOR, ((const oo_sparse *)object)->values);
        oo_api_lend(ctx, OO_HANDLE_TENSOR, ((const oo_sparse *)object)->indices);
    } else if (kind == OO_HANDLE_TYPE) {
        oo_api_lend(ctx, kind, ((const oo_type *)object)->element);
    }
    const uintptr_t key[] = {kind, (uintptr_t)object};
    ctx->api->handles.arena = ctx->arena;
    *oo_map_slot(&ctx->api->handles, key, sizeof key) = ctx;
    return object;
}

void oo_api_take_back(oo_ctx *ctx, oo_handle_kind kind, const void *object)
{
    const uintptr_t key[] = {kind, (uintptr_t)object};
    if (object)
        *oo_map_slot(&ctx->api->handles, key, sizeof key) = NULL;
}

bool oo_api_is_lent(const oo_ctx *ctx, oo_handle_kind kind, const void *object)
{
    const uintptr_t key[] = {kind, (uintptr_t)object};
    return oo_map_get(&ctx->api->handles, key, sizeof key) != NULL;
}

typedef struct {
    oo_ctx *ctx;
    oo_handle_kind kind;
    const void *object;
} loan;

static void lend(void *argument)
{
    const loan *l = argument;
    oo_api_lend(l->ctx, l->kind, l->object);
}

const void *oo_api_try_lend(oo_ctx *ctx, oo_handle_kind kind, const void *object)
{
    return oo_api_call(ctx, lend, &(loan){ctx, kind, object}) == ONNXOPT_OK ? object : NULL;
}

bool oo_api_is_absent(oo_ctx *ctx, const void *handle)
{
    if (!handle && ctx->api->error.status == ONNXOPT_ERROR_MEMORY)
        oo_fail_memory(ctx);
    return !handle;
}

const void *oo_api_take(oo_ctx *ctx, oo_handle_kind kind, const void *handle)
{
    static const char *const names[] = {[OO_HANDLE_TENSOR] = "tensor",
                                        [OO_HANDLE_SPARSE] = "sparse tensor",
                                        [OO_HANDLE_TYPE] = "type",
                                        [OO_HANDLE_DRAFT] = "subgraph"};
    if (oo_api_is_absent(ctx, handle) || !oo_api_is_lent(ctx, kind, handle))
        oo_fail(ctx, OO_ERROR_USAGE, "a %s is missing, or from another context", names[kind]);
    return handle;
}

const oo_type *oo_api_take_type(oo_ctx *ctx, const onnxopt_type *type)
{
    return oo_api_is_absent(ctx, type) ? NULL : oo_api_take(ctx, OO_HANDLE_TYPE, type);
}

/* Dimensions are interned, so any one of its leaves tells whose it is. */
static bool is_own_dim(oo_ctx *ctx, const oo_dim *dim)
{
    while (oo_dim_view(dim)->left)
        dim = oo_dim_view(dim)->left;
    const oo_dim_parts *leaf = oo_dim_view(dim);
    if (leaf->origin)
        return oo_graph_ctx(leaf->origin->graph) == ctx;
    if (leaf->name)
        return oo_dim_view(oo_dim_symbol(ctx, leaf->name))->name == leaf->name;
    return oo_dim_constant(ctx, leaf->value) == dim;
}

const oo_dim *oo_api_take_dim(oo_ctx *ctx, const onnxopt_dim *dim)
{
    oo_api_require(ctx, oo_api_is_absent(ctx, dim) || is_own_dim(ctx, (const oo_dim *)dim),
                   "a dimension is from another context");
    return (const oo_dim *)dim;
}
