/* Reading and making types. */
#include "api/handles.h"
#include "ir/graph/operand.h"

#define TYPE(handle) ((const oo_type *)(handle))

_Static_assert((int)ONNXOPT_TYPE_OPAQUE == (int)OO_TYPE_OPAQUE, "the kinds are numbered alike");

const onnxopt_type *onnxopt_value_type(const onnxopt_value *value)
{
    const oo_value *own = (const oo_value *)value;
    return own ? oo_api_try_lend(oo_graph_ctx(own->graph), OO_HANDLE_TYPE, own->type) : NULL;
}

onnxopt_type_kind onnxopt_kind_of_type(const onnxopt_type *type)
{
    return type ? (onnxopt_type_kind)TYPE(type)->kind : ONNXOPT_TYPE_UNKNOWN;
}

int onnxopt_type_element_type(const onnxopt_type *type)
{
    return type ? (int)TYPE(type)->dtype : 0;
}

int onnxopt_type_rank(const onnxopt_type *type)
{
    return type ? TYPE(type)->rank : OO_UNRANKED;
}

const onnxopt_dim *onnxopt_type_dim(const onnxopt_type *type, int axis)
{
    int64_t at = axis;
    return type && oo_normalize_axis(&at, TYPE(type)->rank)
               ? (const onnxopt_dim *)TYPE(type)->dims[at]
               : NULL;
}

const onnxopt_type *onnxopt_type_item(const onnxopt_type *type)
{
    return type ? (const onnxopt_type *)TYPE(type)->element : NULL;
}

typedef struct {
    oo_ctx *ctx;
    const onnxopt_type *type;
    oo_type_kind kind;
    oo_dtype dtype;
    const onnxopt_dim *const *dims;
    int rank;
    const void *result;
} request;

static const void *result_of(onnxopt_context *context, void (*body)(void *), request r)
{
    if (!context)
        return NULL;
    r.ctx = context->ctx;
    return oo_api_call(r.ctx, body, &r) == ONNXOPT_OK ? r.result : NULL;
}

static void spell(void *argument)
{
    request *r = argument;
    r->result = oo_type_text(r->ctx->arena, oo_api_take_type(r->ctx, r->type));
}

const char *onnxopt_type_text(onnxopt_context *context, const onnxopt_type *type)
{
    return result_of(context, spell, (request){.type = type});
}

static void make_tensor_type(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->ctx;
    oo_api_require(ctx, oo_dtype_bits(r->dtype) || r->dtype == OO_STRING,
                   "a tensor's type needs a known element type");
    oo_api_require(ctx, r->rank == OO_UNRANKED || oo_api_is_list(r->dims, r->rank),
                   "a tensor's type needs a rank of -1, or that many dimensions");
    for (int i = 0; i < r->rank; i++) {
        int64_t size = 0;
        oo_dim_is_constant(oo_api_take_dim(ctx, r->dims[i]), &size);
        oo_api_require(ctx, size >= 0, "a tensor's type cannot have a negative dimension");
    }
    const oo_type *type = oo_tensor_type(ctx, r->dtype, r->rank, (const oo_dim *const *)r->dims);
    r->result = oo_api_lend(ctx, OO_HANDLE_TYPE, type);
}

const onnxopt_type *onnxopt_tensor_type(onnxopt_context *context, int element_type,
                                        const onnxopt_dim *const *dims, int rank)
{
    return result_of(context, make_tensor_type,
                     (request){.dtype = (oo_dtype)element_type, .dims = dims, .rank = rank});
}

static void make_container_type(void *argument)
{
    request *r = argument;
    const oo_type *item = oo_api_take(r->ctx, OO_HANDLE_TYPE, r->type);
    int depth = 1;
    for (const oo_type *inner = item; inner; inner = inner->element)
        depth++;
    if (depth > OO_MAX_NESTING)
        oo_fail(r->ctx, OO_ERROR_LIMIT, "types would nest deeper than the limit of %d",
                OO_MAX_NESTING);
    r->result = oo_api_lend(r->ctx, OO_HANDLE_TYPE, oo_container_type(r->ctx, r->kind, item));
}

const onnxopt_type *onnxopt_sequence_type(onnxopt_context *context, const onnxopt_type *item)
{
    return result_of(context, make_container_type,
                     (request){.kind = OO_TYPE_SEQUENCE, .type = item});
}

const onnxopt_type *onnxopt_optional_type(onnxopt_context *context, const onnxopt_type *item)
{
    return result_of(context, make_container_type,
                     (request){.kind = OO_TYPE_OPTIONAL, .type = item});
}
