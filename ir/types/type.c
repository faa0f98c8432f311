#include "ir/types/type.h"

#include <inttypes.h>

static oo_type *new_tensor_type(oo_ctx *ctx, oo_dtype dtype, int rank, const oo_dim ***dims)
{
    oo_type *type = OO_NEW(ctx->arena, oo_type);
    *dims = rank > 0 ? OO_NEW_ARRAY(ctx->arena, const oo_dim *, rank) : NULL;
    *type = (oo_type){.kind = OO_TYPE_TENSOR, .dtype = dtype, .rank = rank, .dims = *dims};
    return type;
}

const oo_type *oo_tensor_type(oo_ctx *ctx, oo_dtype dtype, int rank, const oo_dim *const *dims)
{
    const oo_dim **copy = NULL;
    const oo_type *type = new_tensor_type(ctx, dtype, rank, &copy);
    for (int i = 0; dims && i < rank; i++)
        copy[i] = dims[i];
    return type;
}

const oo_type *oo_static_type(oo_ctx *ctx, oo_dtype dtype, oo_ints dims)
{
    const oo_dim **copy = NULL;
    const oo_type *type = new_tensor_type(ctx, dtype, dims.count, &copy);
    for (int i = 0; i < dims.count; i++)
        copy[i] = oo_dim_constant(ctx, dims.items[i]);
    return type;
}

const oo_type *oo_container_type(oo_ctx *ctx, oo_type_kind kind, const oo_type *element)
{
    oo_type *type = OO_NEW(ctx->arena, oo_type);
    *type = (oo_type){.kind = kind, .rank = OO_UNRANKED, .element = element};
    return type;
}

const oo_type *oo_type_with_dtype(oo_ctx *ctx, const oo_type *tensor, oo_dtype dtype)
{
    if (!tensor || tensor->kind != OO_TYPE_TENSOR)
        return oo_tensor_type(ctx, dtype, OO_UNRANKED, NULL);
    if (tensor->dtype == dtype)
        return tensor;
    oo_type *type = OO_NEW(ctx->arena, oo_type);
    *type = *tensor;
    type->dtype = dtype;
    return type;
}

bool oo_type_identical(const oo_type *a, const oo_type *b)
{
    if (a == b)
        return true;
    if (!a || !b || a->kind != b->kind || a->dtype != b->dtype || a->rank != b->rank ||
        a->length != b->length || !a->items != !b->items)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i])
            return false;
    int64_t length = 0;
    if (a->items && oo_dim_is_constant(a->length, &length))
        for (int64_t i = 0; i < length; i++)
            if (!oo_type_identical(a->items[i], b->items[i]) ||
                a->item_values[i] != b->item_values[i])
                return false;
    return oo_type_identical(a->element, b->element);
}

bool oo_types_contradict(const oo_type *a, const oo_type *b)
{
    if (!a || !b || a->kind == OO_TYPE_UNSET || b->kind == OO_TYPE_UNSET)
        return false;
    if (a->kind != b->kind || (a->dtype && b->dtype && a->dtype != b->dtype))
        return true;
    if (a->rank == OO_UNRANKED || b->rank == OO_UNRANKED)
        return oo_types_contradict(a->element, b->element);
    if (a->rank != b->rank)
        return true;
    for (int i = 0; i < a->rank; i++) {
        int64_t left = 0;
        int64_t right = 0;
        /* Some exporters write -1 for a size that they do not know. */
        if (oo_dim_is_constant(a->dims[i], &left) && oo_dim_is_constant(b->dims[i], &right) &&
            left >= 0 && right >= 0 && left != right)
            return true;
    }
    return false;
}

static void append_dtype(oo_buffer *text, oo_dtype dtype)
{
    const char *name = oo_dtype_name(dtype);
    oo_append_text(text, dtype && name ? name : "?");
}

static void append_tensor_type(oo_buffer *text, const oo_type *type)
{
    append_dtype(text, type->dtype);
    if (type->rank == 0)
        return;
    oo_append_text(text, "[");
    for (int i = 0; i < type->rank; i++) {
        int64_t size = 0;
        const char *name = oo_dim_text(oo_arena_ctx(text->arena), type->dims[i]);
        oo_append_text(text, i ? "," : "");
        if (oo_dim_is_constant(type->dims[i], &size))
            oo_appendf(text, "%" PRId64, size);
        else
            oo_append_text(text, name ? name : "?");
    }
    oo_append_text(text, "]");
}

static void append_opaque_names(oo_buffer *text, const oo_type_notes *notes)
{
    if (notes && notes->opaque_domain && *notes->opaque_domain)
        oo_appendf(text, "%s,", notes->opaque_domain);
    if (notes && notes->opaque_name)
        oo_append_text(text, notes->opaque_name);
}

static void append_type(oo_buffer *text, const oo_type *type)
{
    switch (type ? type->kind : OO_TYPE_UNSET) {
    case OO_TYPE_UNSET:
        oo_append_text(text, "?");
        return;
    case OO_TYPE_OPAQUE:
        oo_append_text(text, "opaque(");
        append_opaque_names(text, type->notes);
        break;
    case OO_TYPE_TENSOR:
        append_tensor_type(text, type);
        return;
    case OO_TYPE_SPARSE:
        oo_append_text(text, "sparse_tensor(");
        append_tensor_type(text, type);
        break;
    case OO_TYPE_MAP:
        oo_append_text(text, "map(");
        append_dtype(text, type->dtype);
        oo_append_text(text, ", ");
        append_type(text, type->element);
        break;
    case OO_TYPE_SEQUENCE:
    case OO_TYPE_OPTIONAL:
        oo_append_text(text, type->kind == OO_TYPE_SEQUENCE ? "seq(" : "optional(");
        append_type(text, type->element);
        break;
    }
    oo_append_text(text, ")");
}

const char *oo_type_text(oo_arena *arena, const oo_type *type)
{
    oo_buffer text = {.arena = arena};
    append_type(&text, type);
    return oo_buffer_text(&text);
}

const oo_type *oo_type_of_tensor(oo_ctx *ctx, const oo_tensor *tensor)
{
    return oo_static_type(ctx, tensor->dtype, oo_tensor_dims(tensor));
}
