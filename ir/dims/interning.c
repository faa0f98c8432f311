/* Interning dimensions, with the bounds that follow from their parts. */
#include "base/map.h"
#include "ir/dims/representation.h"

#include <math.h>
#include <string.h>

enum {
    SMALL_CONSTANTS = 1025
};

struct oo_dim_pool {
    oo_map by_parts, by_name;
    const oo_dim *small[SMALL_CONSTANTS];
};

static struct oo_dim_pool *pool_of(oo_ctx *ctx)
{
    if (!ctx->dims) {
        ctx->dims = OO_NEW(ctx->arena, struct oo_dim_pool);
        ctx->dims->by_parts.arena = ctx->arena;
        ctx->dims->by_name.arena = ctx->arena;
    }
    return ctx->dims;
}

static void **slot_of(oo_ctx *ctx, oo_dim_kind kind, uint64_t first, uint64_t second)
{
    const uint64_t key[] = {kind, first, second};
    return oo_map_slot(&pool_of(ctx)->by_parts, key, sizeof key);
}

/* Widens the bounds wherever a double may have rounded. */
static void set_bounds(oo_dim *dim, double low, double high)
{
    const double large = (double)OO_DIM_LARGE;
    dim->low = low < -large ? -INFINITY : fmin(low, large);
    dim->high = high > large ? INFINITY : fmax(high, -large);
}

static oo_dim *new_leaf(oo_ctx *ctx, oo_dim_parts parts)
{
    oo_dim *dim = OO_NEW(ctx->arena, oo_dim);
    *dim = (oo_dim){.is = parts, .weight = 1, .degree = 1, .high = INFINITY};
    return dim;
}

const oo_dim *oo_dim_constant(oo_ctx *ctx, int64_t value)
{
    struct oo_dim_pool *pool = pool_of(ctx);
    bool small = value >= 0 && value < SMALL_CONSTANTS;
    if (small && pool->small[value])
        return pool->small[value];
    void **slot = slot_of(ctx, OO_DIM_CONSTANT, (uint64_t)value, 0);
    if (!*slot) {
        oo_dim *dim = new_leaf(ctx, (oo_dim_parts){.kind = OO_DIM_CONSTANT, .value = value});
        dim->degree = 0;
        set_bounds(dim, (double)value, (double)value);
        *slot = dim;
    }
    if (small)
        pool->small[value] = *slot;
    return *slot;
}

const oo_dim *oo_dim_symbol(oo_ctx *ctx, const char *name)
{
    if (!name)
        return NULL;
    void **slot = oo_map_name_slot(&pool_of(ctx)->by_name, name);
    if (!*slot)
        *slot = new_leaf(
            ctx, (oo_dim_parts){.kind = OO_DIM_SYMBOL, .name = oo_strdup(ctx->arena, name)});
    return *slot;
}

const oo_dim *oo_dim_labelled(oo_ctx *ctx, const char *name, const struct oo_value *origin,
                              uint32_t id, int axis)
{
    const oo_dim *plain = oo_dim_symbol(ctx, name);
    void **slot = slot_of(ctx, OO_DIM_SYMBOL, (uintptr_t)plain,
                          (uintptr_t)oo_dim_nameless(ctx, origin, id, axis));
    if (!*slot) {
        oo_dim *dim = new_leaf(ctx, plain->is);
        dim->is.origin = origin;
        dim->is.value = axis;
        dim->id = id;
        *slot = dim;
    }
    return *slot;
}

const oo_dim *oo_dim_nonzero(oo_ctx *ctx, const oo_dim *atom)
{
    if (atom->low != 0)
        return atom;
    void **slot = slot_of(ctx, OO_DIM_SYMBOL, (uintptr_t)atom, 0);
    if (!*slot) {
        oo_dim *dim = oo_memdup(ctx->arena, atom, sizeof *atom);
        dim->nonzero = true;
        dim->plain = atom;
        dim->low = 1;
        *slot = dim;
    }
    return *slot;
}

const oo_dim *oo_dim_nameless(oo_ctx *ctx, const struct oo_value *origin, uint32_t id, int axis)
{
    void **slot = slot_of(ctx, OO_DIM_NAMELESS, (uintptr_t)origin, (uint64_t)axis);
    if (!*slot) {
        oo_dim *dim =
            new_leaf(ctx, (oo_dim_parts){.kind = OO_DIM_NAMELESS, .value = axis, .origin = origin});
        dim->id = id;
        dim->nameless = true;
        *slot = dim;
    }
    return *slot;
}

static double times(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

static void bound_product(oo_dim *dim, const oo_dim *a, const oo_dim *b)
{
    double p = times(a->low, b->low), q = times(a->low, b->high);
    double r = times(a->high, b->low), s = times(a->high, b->high);
    set_bounds(dim, fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s)));
}

static void bound_quotient(oo_dim *dim, const oo_dim *a, const oo_dim *b)
{
    if (b->is.kind == OO_DIM_CONSTANT && b->low > 0 && b->low == b->high)
        set_bounds(dim, floor(a->low / b->low), floor(a->high / b->low));
    else if (a->low >= 0 && b->low >= 0)
        set_bounds(dim, 0, a->high);
    else
        set_bounds(dim, -INFINITY, INFINITY);
}

static void bound(oo_dim *dim)
{
    const oo_dim *a = dim->is.left, *b = dim->is.right;
    if (dim->is.kind == OO_DIM_ADD)
        set_bounds(dim, a->low + b->low, a->high + b->high);
    else if (dim->is.kind == OO_DIM_MUL)
        bound_product(dim, a, b);
    else if (dim->is.kind == OO_DIM_FLOOR_DIV)
        bound_quotient(dim, a, b);
    else if (dim->is.kind == OO_DIM_MIN)
        set_bounds(dim, fmin(a->low, b->low), fmin(a->high, b->high));
    else
        set_bounds(dim, fmax(0, fmin(a->low, b->low)), fmax(a->high, b->high));
}

const oo_dim *oo_dim_join(oo_ctx *ctx, oo_dim_kind kind, const oo_dim *left, const oo_dim *right)
{
    if (!left || !right || left->weight + right->weight >= OO_DIM_MAX_WEIGHT)
        return NULL;
    void **slot = slot_of(ctx, kind, (uintptr_t)left, (uintptr_t)right);
    if (!*slot) {
        oo_dim *dim = new_leaf(ctx, (oo_dim_parts){.kind = kind, .left = left, .right = right});
        dim->weight = left->weight + right->weight + 1;
        dim->degree = kind == OO_DIM_MUL ? left->degree + right->degree : 1;
        dim->nameless = left->nameless || right->nameless;
        dim->nonzero = left->nonzero || right->nonzero;
        bound(dim);
        *slot = dim;
    }
    return *slot;
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_leaves(const oo_dim *a, const oo_dim *b)
{
    int order = a->is.kind == OO_DIM_SYMBOL ? strcmp(a->is.name, b->is.name) : 0;
    order = order ? order : compare_numbers(a->id, b->id);
    order = order ? order : compare_numbers(a->is.value, b->is.value);
    order = order ? order : compare_numbers(a->is.origin != NULL, b->is.origin != NULL);
    return order ? order : compare_numbers(b->nonzero, a->nonzero);
}

int oo_dim_compare(const oo_dim *a, const oo_dim *b)
{
    if (a == b)
        return 0;
    if (a->degree != b->degree)
        return b->degree - a->degree;
    if (a->is.kind != b->is.kind)
        return compare_numbers(a->is.kind, b->is.kind);
    if (!a->is.left)
        return compare_leaves(a, b);
    return a->is.left != b->is.left ? oo_dim_compare(a->is.left, b->is.left)
                                    : oo_dim_compare(a->is.right, b->is.right);
}

bool oo_dim_is_simpler(const oo_dim *a, const oo_dim *b)
{
    bool constant = a->is.kind == OO_DIM_CONSTANT;
    if (constant != (b->is.kind == OO_DIM_CONSTANT))
        return constant;
    return a->weight != b->weight ? a->weight < b->weight : oo_dim_compare(a, b) < 0;
}

const oo_dim_parts *oo_dim_view(const oo_dim *dim)
{
    return &dim->is;
}

bool oo_dim_is_constant(const oo_dim *dim, int64_t *value)
{
    if (!dim || dim->is.kind != OO_DIM_CONSTANT)
        return false;
    if (value)
        *value = dim->is.value;
    return true;
}

bool oo_dim_is(const oo_dim *dim, int64_t value)
{
    return dim && dim->is.kind == OO_DIM_CONSTANT && dim->is.value == value;
}

bool oo_dim_is_nameless(const oo_dim *dim)
{
    return dim && dim->nameless;
}

bool oo_dim_equal(const oo_dim *a, const oo_dim *b)
{
    return a && a == b;
}
