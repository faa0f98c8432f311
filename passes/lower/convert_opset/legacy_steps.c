/* Steps up to opset 7, which is as far down as models go. */
#include "passes/lower/convert_opset/steps.h"

#include <math.h>

/* Lines input 1 up with `axis` of input 0, where today's broadcasting lines up their ends. */
static const char *align_operand(oo_conversion *c, int64_t axis)
{
    oo_value *operand = oo_input(c->node, 1);
    int rank = oo_rank(oo_input(c->node, 0));
    if (oo_static_count(operand) == 1)
        return NULL;
    if (!oo_normalize_axis(&axis, rank) || oo_rank(operand) == OO_UNRANKED)
        return "it broadcasts at an axis, and its operands' ranks are not known";
    if (axis + oo_rank(operand) < rank)
        oo_set_input(
            c->node, 1,
            oo_build_unsqueeze(c->b, operand,
                               oo_ints_range(c->b->scratch, oo_rank(operand), rank - axis)));
    return NULL;
}

static const char *broadcast_up(oo_conversion *c)
{
    const char *why = NULL;
    if (oo_get_int(c->node, "broadcast", 0) && oo_find_attr(c->node, "axis"))
        why = align_operand(c, oo_get_int(c->node, "axis", 0));
    oo_remove_attr(c->node, "broadcast");
    oo_remove_attr(c->node, "axis");
    return why;
}

/* A list of slopes had one for each channel. */
static const char *prelu_up(oo_conversion *c)
{
    bool per_channel = oo_rank(oo_input(c->node, 1)) == 1 && oo_rank(oo_input(c->node, 0)) != 1;
    return per_channel ? align_operand(c, 1) : NULL;
}

static const char *cast_up(oo_conversion *c)
{
    char *name = oo_strdup(c->b->scratch, oo_get_string(c->node, "to", ""));
    for (char *letter = name; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    if (oo_dtype_named(name) == OO_UNDEFINED)
        return "it casts to an unknown type";
    oo_set_attr(c->node, oo_attr_int("to", oo_dtype_named(name)));
    return NULL;
}

static const char *concat_up(oo_conversion *c)
{
    oo_set_attr(c->node, oo_attr_int("axis", oo_get_int(c->node, "axis", 1)));
    return NULL;
}

static const char *lp_pool_up(oo_conversion *c)
{
    float p = oo_get_float(c->node, "p", 2);
    if (p != floorf(p) || fabsf(p) > 1e9F)
        return "since opset 2 its p must be a whole number";
    oo_set_attr(c->node, oo_attr_int("p", (int64_t)p));
    return NULL;
}

static const char *pad_up(oo_conversion *c)
{
    oo_set_attr(c->node, oo_attr_ints("pads", oo_get_ints(c->node, "paddings")));
    oo_remove_attr(c->node, "paddings");
    return NULL;
}

static const char *reshape_up(oo_conversion *c)
{
    oo_set_input(c->node, 1, oo_build_ints(c->b, oo_get_ints(c->node, "shape")));
    oo_remove_attr(c->node, "shape");
    return NULL;
}

/* The defaults gained digits. */
static const char *selu_up(oo_conversion *c)
{
    oo_set_attr(c->node, *oo_get_attr(c->node, "alpha"));
    oo_set_attr(c->node, *oo_get_attr(c->node, "gamma"));
    return NULL;
}

/* The sizes could be an input, of the data's type. */
static const char *split_sizes_up(oo_conversion *c)
{
    if (oo_input(c->node, 1))
        oo_split_by_slices(c, oo_build_cast(c->b, oo_input(c->node, 1), OO_INT64));
    return NULL;
}

/* It repeated along one axis, and took that and the count in the data's type. */
static const char *tile_up(oo_conversion *c)
{
    oo_builder *b = c->b;
    int rank = oo_rank(oo_input(c->node, 0));
    if (rank <= 0)
        return "it repeats along one axis, and the rank is not known";
    oo_value *count = oo_build_cast(b, oo_input(c->node, 1), OO_INT64);
    oo_value *axis = oo_build_cast(b, oo_input(c->node, 2), OO_INT64);
    oo_value *chosen = OO_EMIT(
        b, Or, OO_EMIT(b, Equal, oo_build_ints(b, oo_ints_range(b->scratch, 0, rank)), axis),
        OO_EMIT(b, Equal, oo_build_ints(b, oo_ints_range(b->scratch, -rank, 0)), axis));
    oo_value *one = oo_build_int(b, 1);
    oo_value *more =
        OO_EMIT(b, Mul, oo_build_cast(b, chosen, OO_INT64), OO_EMIT(b, Sub, count, one));
    oo_swap_input(c->node, 1, OO_EMIT(b, Add, more, one));
    oo_swap_input(c->node, 2, NULL);
    return NULL;
}

static const char *upsample_image_up(oo_conversion *c)
{
    oo_node *node = c->node;
    const float scales[] = {1, 1, oo_get_float(node, "height_scale", 1),
                            oo_get_float(node, "width_scale", 1)};
    oo_set_attr(node, oo_attr_floats("scales", scales, OO_COUNT(scales)));
    oo_remove_attr(node, "height_scale");
    oo_remove_attr(node, "width_scale");
    if (oo_attr_is(node, "mode", "bilinear"))
        oo_set_attr(node, oo_attr_string("mode", "linear"));
    return NULL;
}

const oo_version_step oo_legacy_steps[] = {
    {OO_OP_Add, 7, broadcast_up, NULL},     {OO_OP_And, 7, broadcast_up, NULL},
    {OO_OP_Cast, 6, cast_up, NULL},         {OO_OP_Concat, 4, concat_up, NULL},
    {OO_OP_Div, 7, broadcast_up, NULL},     {OO_OP_Equal, 7, broadcast_up, NULL},
    {OO_OP_Gemm, 7, broadcast_up, NULL},    {OO_OP_GlobalLpPool, 2, lp_pool_up, NULL},
    {OO_OP_Greater, 7, broadcast_up, NULL}, {OO_OP_Less, 7, broadcast_up, NULL},
    {OO_OP_LpPool, 2, lp_pool_up, NULL},    {OO_OP_Mul, 7, broadcast_up, NULL},
    {OO_OP_Or, 7, broadcast_up, NULL},      {OO_OP_PRelu, 7, prelu_up, NULL},
    {OO_OP_Pad, 2, pad_up, NULL},           {OO_OP_Pow, 7, broadcast_up, NULL},
    {OO_OP_Reshape, 5, reshape_up, NULL},   {OO_OP_Selu, 6, selu_up, NULL},
    {OO_OP_Split, 2, split_sizes_up, NULL}, {OO_OP_Sub, 7, broadcast_up, NULL},
    {OO_OP_Tile, 6, tile_up, NULL},         {OO_OP_Upsample, 7, upsample_image_up, NULL},
    {OO_OP_Xor, 7, broadcast_up, NULL},     {0},
};
