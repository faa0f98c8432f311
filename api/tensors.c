#include "api/tensors.h"

#include "ir/graph/value_queries.h"

#define TENSOR(handle) ((const oo_tensor *)(handle))
#define SPARSE(handle) ((const oo_sparse *)(handle))

_Static_assert(sizeof(onnxopt_bytes) == sizeof(oo_bytes) &&
                   offsetof(onnxopt_bytes, size) == offsetof(oo_bytes, size),
               "strings are handed out as they are stored");

const oo_bytes *oo_api_copy_strings(oo_ctx *ctx, const onnxopt_bytes *strings, size_t count)
{
    oo_bytes *copies = OO_NEW_ARRAY(ctx->arena, oo_bytes, count);
    for (size_t i = 0; i < count; i++) {
        size_t size = strings[i].size;
        oo_api_require(ctx, (strings[i].data || !size) && size <= INT32_MAX,
                       "a string has no data, or more than 2 GiB");
        copies[i] = (oo_bytes){oo_memdup(ctx->arena, strings[i].data, size), size};
    }
    return copies;
}

const oo_tensor *oo_api_new_tensor(oo_ctx *ctx, oo_dtype dtype, const int64_t *dims, size_t rank,
                                   const void *data, size_t size)
{
    oo_api_require(ctx, (oo_dtype_bits(dtype) || dtype == OO_STRING) && oo_api_is_list(dims, rank),
                   "a tensor needs a known element type and a shape");
    oo_tensor *tensor = oo_tensor_header(ctx->arena, dtype, (oo_ints){dims, (int)rank});
    oo_api_require(ctx, tensor->size == size && (data || !size),
                   "a constant's data does not have the size of its shape");
    if (dtype == OO_STRING)
        tensor->data = oo_api_copy_strings(ctx, data, size / sizeof(oo_bytes));
    else
        tensor->data = oo_memdup(ctx->arena, data, size);
    return tensor;
}

typedef struct {
    oo_ctx *ctx;
    const oo_value *value;
    const onnxopt_tensor *tensor, *indices;
    oo_dtype dtype;
    const int64_t *dims;
    size_t rank, size;
    const void *data;
    void *room;
    const void *result;
} request;

static onnxopt_status in_context(onnxopt_context *context, void (*body)(void *), request *r)
{
    r->ctx = context ? context->ctx : NULL;
    return context ? oo_api_call(r->ctx, body, r) : ONNXOPT_ERROR_USAGE;
}

static void find_constant(void *argument)
{
    request *r = argument;
    r->result = oo_api_lend(r->ctx, OO_HANDLE_TENSOR, oo_constant(r->value));
}

const onnxopt_tensor *onnxopt_value_tensor(const onnxopt_value *value)
{
    request r = {.value = (const oo_value *)value};
    in_context(value ? oo_graph_ctx(r.value->graph)->api : NULL, find_constant, &r);
    return r.result;
}

const onnxopt_tensor *onnxopt_value_initializer(const onnxopt_value *value)
{
    const oo_value *own = (const oo_value *)value;
    return own ? oo_api_try_lend(oo_graph_ctx(own->graph), OO_HANDLE_TENSOR, own->initializer)
               : NULL;
}

static void make_tensor(void *argument)
{
    request *r = argument;
    r->result =
        oo_api_lend(r->ctx, OO_HANDLE_TENSOR,
                    oo_api_new_tensor(r->ctx, r->dtype, r->dims, r->rank, r->data, r->size));
}

const onnxopt_tensor *onnxopt_tensor_new(onnxopt_context *context, int element_type,
                                         const int64_t *dims, size_t rank, const void *data,
                                         size_t size)
{
    request r = {
        .dtype = (oo_dtype)element_type, .dims = dims, .rank = rank, .data = data, .size = size};
    in_context(context, make_tensor, &r);
    return r.result;
}

int onnxopt_tensor_element_type(const onnxopt_tensor *tensor)
{
    return tensor ? (int)TENSOR(tensor)->dtype : 0;
}

static const int64_t *listed(oo_ints dims, size_t *rank)
{
    if (rank)
        *rank = dims.count;
    return dims.items;
}

const int64_t *onnxopt_tensor_dims(const onnxopt_tensor *tensor, size_t *rank)
{
    return listed(tensor ? oo_tensor_dims(TENSOR(tensor)) : (oo_ints){0}, rank);
}

size_t onnxopt_tensor_size(const onnxopt_tensor *tensor)
{
    return tensor ? TENSOR(tensor)->size : 0;
}

static void read_tensor(void *argument)
{
    const request *r = argument;
    const oo_tensor *tensor = oo_api_take(r->ctx, OO_HANDLE_TENSOR, r->tensor);
    oo_api_require(r->ctx, tensor->size == r->size && (r->room || !r->size),
                   "onnxopt_tensor_read needs room of exactly the tensor's size");
    oo_tensor_read(r->ctx, tensor, 0, r->size, r->room);
}

onnxopt_status onnxopt_tensor_read(onnxopt_context *context, const onnxopt_tensor *tensor,
                                   void *data, size_t size)
{
    return in_context(context, read_tensor,
                      &(request){.tensor = tensor, .room = data, .size = size});
}

/* Sparse tensors. */

/* `bounds` has the size of each axis that an index counts along. */
static bool indices_ascend(const oo_tensor *indices, oo_ints bounds)
{
    int64_t previous = -1;
    for (int64_t row = 0; row < indices->dims[0]; row++) {
        int64_t place = 0;
        for (int axis = 0; axis < bounds.count; axis++) {
            int64_t index = oo_tensor_int(indices, row * bounds.count + axis);
            if (index < 0 || index >= bounds.items[axis])
                return false;
            place = place * bounds.items[axis] + index;
        }
        if (place <= previous)
            return false;
        previous = place;
    }
    return true;
}

static void make_sparse(void *argument)
{
    request *r = argument;
    oo_ctx *ctx = r->ctx;
    const oo_tensor *values = oo_api_take(ctx, OO_HANDLE_TENSOR, r->tensor);
    const oo_tensor *indices = oo_api_take(ctx, OO_HANDLE_TENSOR, r->indices);
    oo_api_require(ctx, r->rank && oo_api_is_list(r->dims, r->rank),
                   "a sparse tensor needs a shape");
    const oo_tensor *dense =
        oo_tensor_header(ctx->arena, values->dtype, (oo_ints){r->dims, (int)r->rank});
    bool flat = oo_ints_equal(oo_tensor_dims(indices), OO_INTS(values->count));
    bool rows = oo_ints_equal(oo_tensor_dims(indices), OO_INTS(values->count, dense->rank));
    oo_api_require(
        ctx, dense->count && values->rank == 1 && indices->dtype == OO_INT64 && (flat || rows),
        "a sparse tensor needs a shape with elements, a vector of values, and an int64 index for "
        "each");
    oo_api_require(ctx,
                   indices_ascend(oo_tensor_load(ctx->arena, indices),
                                  flat ? OO_INTS(dense->count) : oo_tensor_dims(dense)),
                   "a sparse tensor's indices must ascend, and lie within its shape");
    oo_sparse *sparse = OO_NEW(ctx->arena, oo_sparse);
    *sparse = (oo_sparse){.values = values, .indices = indices, .dims = oo_tensor_dims(dense)};
    r->result = oo_api_lend(ctx, OO_HANDLE_SPARSE, sparse);
}

const onnxopt_sparse *onnxopt_sparse_new(onnxopt_context *context, const onnxopt_tensor *values,
                                         const onnxopt_tensor *indices, const int64_t *dims,
                                         size_t rank)
{
    request r = {.tensor = values, .indices = indices, .dims = dims, .rank = rank};
    in_context(context, make_sparse, &r);
    return r.result;
}

const onnxopt_tensor *onnxopt_sparse_values(const onnxopt_sparse *sparse)
{
    return sparse ? (const onnxopt_tensor *)SPARSE(sparse)->values : NULL;
}

const onnxopt_tensor *onnxopt_sparse_indices(const onnxopt_sparse *sparse)
{
    return sparse ? (const onnxopt_tensor *)SPARSE(sparse)->indices : NULL;
}

const int64_t *onnxopt_sparse_dims(const onnxopt_sparse *sparse, size_t *rank)
{
    return listed(sparse ? SPARSE(sparse)->dims : (oo_ints){0}, rank);
}
