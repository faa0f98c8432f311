#include "patterns/term.h"

#include "ir/build/common_graphs.h"
#include "ir/graph/value_queries.h"

#include <math.h>
#include <string.h>

oo_term oo_term_float(double value)
{
    return (oo_term){.kind = OO_TERM_FLOAT, .number = value};
}

oo_term oo_term_text(const char *text)
{
    return (oo_term){.kind = OO_TERM_TEXT, .text = text ? text : ""};
}

oo_term oo_term_dim(const oo_dim *dim)
{
    int64_t size = 0;
    return oo_dim_is_constant(dim, &size) ? oo_term_int(size)
                                          : (oo_term){.kind = OO_TERM_DIM, .dim = dim};
}

oo_term oo_term_ints(oo_arena *arena, oo_ints values)
{
    oo_term *items = OO_NEW_ARRAY(arena, oo_term, values.count);
    for (int i = 0; i < values.count; i++)
        items[i] = oo_term_int(values.items[i]);
    return oo_term_list(items, values.count);
}

oo_term oo_term_of_attr(oo_arena *arena, const oo_attr *attr)
{
    if (!attr)
        return oo_term_value(NULL);
    oo_term *items = NULL;
    switch (attr->reference ? OO_ATTR_UNDEFINED : attr->kind) {
    case OO_ATTR_INT:
        return oo_term_int(attr->i);
    case OO_ATTR_FLOAT:
        return oo_term_float(attr->f);
    case OO_ATTR_STRING:
        return oo_term_text(attr->s.data);
    case OO_ATTR_INTS:
        return oo_term_ints(arena, (oo_ints){attr->ints, attr->count});
    case OO_ATTR_FLOATS:
    case OO_ATTR_STRINGS:
        items = OO_NEW_ARRAY(arena, oo_term, attr->count);
        for (int i = 0; i < attr->count; i++)
            items[i] = attr->kind == OO_ATTR_FLOATS ? oo_term_float(attr->floats[i])
                                                    : oo_term_text(attr->strings[i].data);
        return oo_term_list(items, attr->count);
    default:
        return (oo_term){.kind = OO_TERM_ATTR, .attrs = attr};
    }
}

oo_term oo_decline(const char *why)
{
    return (oo_term){.kind = OO_TERM_DECLINED, .text = why};
}

bool oo_term_as_int(oo_term term, int64_t *value)
{
    oo_ints ints = {&term.integer, term.kind == OO_TERM_INT};
    if (term.kind == OO_TERM_VALUE && oo_static_count(term.value) == 1)
        oo_constant_ints(term.value, &ints);
    if (ints.count == 1)
        *value = ints.items[0];
    return ints.count == 1;
}

bool oo_term_as_number(oo_term term, double *value)
{
    if (term.kind == OO_TERM_VALUE)
        return oo_constant_number(term.value, value);
    if (term.kind != OO_TERM_INT && term.kind != OO_TERM_FLOAT)
        return false;
    *value = term.kind == OO_TERM_INT ? (double)term.integer : term.number;
    return true;
}

bool oo_term_as_ints(oo_arena *arena, oo_term term, oo_ints *values)
{
    if (term.kind == OO_TERM_VALUE)
        return oo_constant_ints(term.value, values);
    if (term.kind != OO_TERM_LIST)
        return false;
    int64_t *items = OO_NEW_ARRAY(arena, int64_t, term.count);
    for (int i = 0; i < term.count; i++)
        if (!oo_term_as_int(term.items[i], &items[i]))
            return false;
    *values = (oo_ints){items, term.count};
    return true;
}

bool oo_term_as_list(oo_arena *arena, oo_term term, oo_term *list)
{
    *list = term;
    if (term.kind != OO_TERM_VALUE)
        return term.kind == OO_TERM_LIST;
    oo_ints ints = {0};
    if (oo_constant_ints(term.value, &ints)) {
        *list = oo_term_ints(arena, ints);
        return true;
    }
    const oo_tensor *tensor = oo_small_constant(term.value, OO_SMALL_TENSOR);
    if (!tensor)
        return false;
    oo_term *items = OO_NEW_ARRAY(arena, oo_term, tensor->count);
    for (int i = 0; i < tensor->count; i++)
        items[i] = oo_term_float(oo_tensor_double(tensor, i));
    *list = oo_term_list(items, (int)tensor->count);
    return true;
}

static bool values_equal(oo_ctx *ctx, const oo_value *a, const oo_value *b)
{
    if (a == b)
        return true;
    const oo_tensor *left = oo_small_constant(a, OO_SMALL_TENSOR);
    const oo_tensor *right = oo_small_constant(b, OO_SMALL_TENSOR);
    if (!left || !right)
        return false;
    /* Two float arrays that happen to be equal may be two parameters. */
    bool weights =
        left->rank > 0 && oo_dtype_is_float(left->dtype) && (a->initializer || b->initializer);
    return !weights && oo_tensor_equal(ctx, left, right);
}

static bool lists_equal(oo_arena *arena, oo_term a, oo_term b)
{
    if (!oo_term_as_list(arena, a, &a) || !oo_term_as_list(arena, b, &b) || a.count != b.count)
        return false;
    for (int i = 0; i < a.count; i++)
        if (!oo_terms_equal(arena, a.items[i], b.items[i]))
            return false;
    return true;
}

static bool attr_sets_equal(oo_ctx *ctx, oo_term a, oo_term b)
{
    if (a.integer != b.integer || a.count != b.count)
        return false;
    for (int i = 0; i < a.count; i++)
        if (strcmp(a.attrs[i].name, b.attrs[i].name) != 0 ||
            !oo_attr_equal(ctx, &a.attrs[i], &b.attrs[i]))
            return false;
    return true;
}

const char *oo_term_as_text(oo_term term)
{
    if (term.kind == OO_TERM_ATTRS)
        return oo_op_name((oo_op)term.integer);
    return term.kind == OO_TERM_TEXT ? term.text : NULL;
}

bool oo_terms_equal(oo_arena *arena, oo_term a, oo_term b)
{
    oo_ctx *ctx = oo_arena_ctx(arena);
    switch (a.kind == b.kind ? a.kind : OO_TERM_DECLINED) {
    case OO_TERM_NONE:
        return true;
    case OO_TERM_DIM:
        return oo_dim_equal(a.dim, b.dim);
    case OO_TERM_VALUE:
        return values_equal(ctx, a.value, b.value);
    case OO_TERM_ATTR:
        return oo_attr_equal(ctx, a.attrs, b.attrs);
    case OO_TERM_ATTRS:
        return attr_sets_equal(ctx, a, b);
    default:
        break;
    }
    if (a.kind == OO_TERM_LIST || b.kind == OO_TERM_LIST)
        return lists_equal(arena, a, b);
    if (oo_term_as_text(a) && oo_term_as_text(b))
        return strcmp(oo_term_as_text(a), oo_term_as_text(b)) == 0;
    int64_t ints[2];
    double numbers[2];
    if (oo_term_as_int(a, &ints[0]) && oo_term_as_int(b, &ints[1]))
        return ints[0] == ints[1];
    return oo_term_as_number(a, &numbers[0]) && oo_term_as_number(b, &numbers[1]) &&
           numbers[0] == numbers[1];
}

oo_dtype oo_literal_dtype(oo_term term)
{
    for (int i = 0; term.kind == OO_TERM_LIST && i < term.count; i++)
        if (term.items[i].kind == OO_TERM_FLOAT)
            return OO_FLOAT;
    return term.kind == OO_TERM_FLOAT ? OO_FLOAT : OO_INT64;
}

static const oo_tensor *literal_tensor(oo_arena *arena, oo_term term, oo_dtype dtype)
{
    bool is_list = term.kind == OO_TERM_LIST;
    const oo_term *items = is_list ? term.items : &term;
    int64_t count = is_list ? term.count : 1;
    void *payload = NULL;
    const oo_tensor *tensor = oo_tensor_new(arena, dtype, (oo_ints){&count, is_list}, &payload);
    if (!oo_dtype_is_float(dtype) && !oo_dtype_is_integer(dtype) && dtype != OO_BOOL)
        return NULL;
    for (int i = 0; i < count; i++) {
        if (items[i].kind == OO_TERM_INT)
            oo_store_int(dtype, payload, i, items[i].integer);
        else if (items[i].kind == OO_TERM_FLOAT &&
                 (oo_dtype_is_float(dtype) || items[i].number == trunc(items[i].number)))
            oo_store_double(dtype, payload, i, items[i].number);
        else
            return NULL;
    }
    return tensor;
}

oo_value *oo_term_to_dtype(oo_builder *b, oo_term term, oo_dtype dtype)
{
    if (term.kind == OO_TERM_VALUE)
        return term.value;
    if (term.kind == OO_TERM_ATTR && term.attrs->kind == OO_ATTR_TENSOR && !term.attrs->reference)
        return oo_build_constant(b, term.attrs->tensor);
    const oo_tensor *tensor = literal_tensor(b->ctx->arena, term, dtype);
    if (tensor || term.kind != OO_TERM_LIST)
        return tensor ? oo_build_constant(b, tensor) : NULL;

    /* A list with graph values in it is put together at run time. */
    oo_value **parts = OO_NEW_ARRAY(b->scratch, oo_value *, term.count);
    for (int i = 0; i < term.count; i++) {
        const oo_term *item = &term.items[i];
        tensor = literal_tensor(b->ctx->arena, oo_term_list(item, 1), dtype);
        if (!tensor && item->kind != OO_TERM_VALUE)
            return NULL;
        parts[i] = tensor ? oo_build_constant(b, tensor) : item->value;
        if (oo_rank(parts[i]) == 0)
            parts[i] = oo_build_unsqueeze(b, parts[i], OO_INTS(0));
    }
    return term.count ? oo_build_concat(b, 0, parts, term.count) : NULL;
}

oo_value *oo_term_to_value(oo_builder *b, oo_term term, oo_value *like)
{
    oo_value *value =
        oo_term_to_dtype(b, term, oo_dtype_of(like) ? oo_dtype_of(like) : oo_literal_dtype(term));
    return value && like && term.kind != OO_TERM_VALUE ? oo_build_cast_like(b, value, like) : value;
}
