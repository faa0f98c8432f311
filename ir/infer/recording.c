/* Recording findings on values, without allocating or waking users when nothing is new. */
#include "ir/infer/infer.h"
#include "ir/infer/inference.h"
#include "ir/infer/sizes.h"

#include <string.h>

oo_finding oo_finding_of(const oo_type *type)
{
    if (type && type->kind != OO_TYPE_TENSOR)
        return (oo_finding){.shape.count = OO_UNRANKED,
                            .container = type->kind == OO_TYPE_UNSET ? NULL : type};
    return (oo_finding){.dtype = type ? type->dtype : OO_UNDEFINED, .shape = oo_type_shape(type)};
}

static bool describes(const oo_type *type, const oo_finding *finding)
{
    if (!type || type->kind != OO_TYPE_TENSOR || type->dtype != finding->dtype ||
        type->rank != finding->shape.count)
        return false;
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] != finding->shape.at[i])
            return false;
    return true;
}

static const oo_type *tensor_type(const oo_value *value, oo_finding *finding, const oo_type *like)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    oo_dims *shape = &finding->shape;
    if (finding->dtype == OO_UNDEFINED && shape->count < 0)
        return NULL;
    for (int i = 0; i < shape->count; i++) {
        int64_t size;
        if (!shape->at[i] || (oo_dim_is_constant(shape->at[i], &size) && size < 0))
            shape->at[i] = oo_dim_nameless(ctx, value, value->id, i);
        shape->at[i] = oo_settled_size(value->graph->model, shape->at[i]);
    }
    if (describes(value->type, finding))
        return value->type;
    if (describes(like, finding) && !like->notes)
        return like;
    return oo_tensor_type(ctx, finding->dtype, shape->count, shape->at);
}

static void note_change(oo_value *value)
{
    value->graph->model->findings++;
    oo_touch_users(value);
}

void oo_record_type(oo_value *value, oo_finding *finding, const oo_type *like)
{
    const oo_type *type = finding->container;
    if (!type)
        type = tensor_type(value, finding, like);
    if (type == value->type || (finding->container && oo_type_identical(type, value->type)))
        return;
    value->type = type;
    value->known = NULL;
    value->contents = NULL;
    note_change(value);
}

static bool has_contents(oo_dtype dtype)
{
    return dtype == OO_BOOL || oo_dtype_is_integer(dtype);
}

static bool same_contents(const oo_dim *const *a, const oo_dim *const *b, int64_t count)
{
    for (int64_t i = 0; a && b && i < count; i++)
        if (a[i] != b[i])
            return false;
    return !a == !b;
}

/* False if no element is known. */
static bool contents_of(oo_ctx *ctx, const oo_finding *finding, int64_t count, const oo_dim **out)
{
    const oo_tensor *known = finding->known;
    bool any = count == 0;
    for (int64_t i = 0; i < count; i++) {
        out[i] = finding->contents ? finding->contents[i] : NULL;
        if (known && (known->dtype != OO_UINT64 || oo_tensor_int(known, i) >= 0))
            out[i] = oo_dim_constant(ctx, oo_tensor_int(known, i));
        any |= out[i] != NULL;
    }
    return any;
}

static oo_tensor *blank_like(const oo_value *value, void **payload)
{
    int64_t dims[OO_SMALL_TENSOR];
    int rank = oo_rank(value);
    for (int i = 0; i < rank; i++)
        dims[i] = oo_static_dim(value, i);
    return oo_tensor_new(oo_graph_ctx(value->graph)->arena, oo_dtype_of(value),
                         (oo_ints){dims, rank}, payload);
}

static const oo_tensor *tensor_of_contents(const oo_value *value, int64_t count)
{
    int64_t numbers[OO_SMALL_TENSOR];
    for (int64_t i = 0; i < count; i++)
        if (!oo_dim_is_constant(value->contents[i], &numbers[i]))
            return NULL;
    void *payload;
    oo_tensor *tensor = blank_like(value, &payload);
    for (int64_t i = 0; i < count; i++)
        oo_store_int(tensor->dtype, payload, i, numbers[i]);
    return tensor;
}

/* The value's present tensor if it has these elements, else a lasting copy. */
static const oo_tensor *lasting_tensor(const oo_value *value, const oo_tensor *tensor)
{
    const oo_tensor *present = value->known;
    if (tensor == value->initializer)
        return tensor;
    if (present && (!tensor->size || memcmp(present->data, tensor->data, tensor->size) == 0))
        return present;
    void *payload;
    oo_tensor *copy = blank_like(value, &payload);
    if (tensor->size)
        memcpy(payload, tensor->data, tensor->size);
    return copy;
}

void oo_record_elements(oo_value *value, const oo_finding *finding)
{
    oo_ctx *ctx = oo_graph_ctx(value->graph);
    const oo_tensor *old_known = value->known, *known = finding->known;
    const oo_dim *const *old_contents = value->contents;
    int64_t count = known || finding->contents ? oo_static_count(value) : -1;
    bool small = count >= 0 && count <= OO_SMALL_TENSOR &&
                 (!known || (known->count == count && known->dtype == oo_dtype_of(value)));

    const oo_dim *contents[OO_SMALL_TENSOR];
    if (!small || !has_contents(oo_dtype_of(value)) || !contents_of(ctx, finding, count, contents))
        value->contents = NULL;
    else if (!same_contents(old_contents, contents, count))
        value->contents = (const oo_dim *const *)oo_memdup(ctx->arena, (const void *)contents,
                                                           (size_t)count * sizeof *contents);
    if (small && known)
        value->known = lasting_tensor(value, known);
    else if (!value->contents)
        value->known = NULL;
    else if (value->contents != old_contents)
        value->known = tensor_of_contents(value, count);
    if (value->known != old_known || value->contents != old_contents)
        note_change(value);
}

void oo_record_only_type(oo_value *value, const oo_type *type)
{
    oo_finding finding = oo_finding_of(type);
    oo_record_type(value, &finding, type);
    oo_record_elements(value, &finding);
}
