#include "ir/build/resize_operands.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

#include <math.h>

static bool read_axes(oo_builder *b, oo_resize *r)
{
    int rank = oo_rank(r->x);
    oo_ints given = oo_get_ints(r->node, "axes");
    if (!given.count)
        given = oo_ints_range(b->scratch, 0, rank);
    int64_t *axes = oo_memdup(b->scratch, given.items, sizeof *axes * (size_t)given.count);
    r->axes = (oo_ints){axes, given.count};
    for (int i = 0; i < given.count; i++)
        if (!oo_normalize_axis(&axes[i], rank))
            return false;
    return true;
}

bool oo_read_resize(oo_builder *b, const oo_node *node, oo_resize *r)
{
    *r = (oo_resize){.node = node, .x = oo_input(node, 0), .y = oo_result(node, 0)};
    r->modern = node->op == OO_OP_Resize && !oo_has_old_meaning(node);
    r->scales = oo_input(node, r->modern ? 2 : 1);
    const oo_attr *listed = oo_find_attr(node, "scales");
    if (listed && listed->kind == OO_ATTR_FLOATS) {
        void *payload = NULL;
        oo_tensor *tensor =
            oo_tensor_new(b->ctx->arena, OO_FLOAT, OO_INTS(listed->count), &payload);
        for (int i = 0; i < listed->count; i++)
            oo_store_double(OO_FLOAT, payload, i, listed->floats[i]);
        r->scales = oo_build_constant(b, tensor);
    }
    if (oo_input(node, 3) && oo_static_count(oo_input(node, 3)) != 0) {
        r->sizes = oo_input(node, 3);
        r->scales = NULL;
    }
    if (oo_attr_is(node, "coordinate_transformation_mode", "tf_crop_and_resize"))
        r->roi = oo_input(node, 1);
    r->keeps_aspect = r->sizes && !oo_attr_is(node, "keep_aspect_ratio_policy", "stretch");
    return oo_rank(r->x) > 0 && oo_rank(r->y) == oo_rank(r->x) && (r->scales || r->sizes) &&
           read_axes(b, r);
}

static bool crops_nothing(const oo_resize *r, int at)
{
    const oo_tensor *roi = oo_small_constant(r->roi, OO_SMALL_TENSOR);
    return !r->roi ||
           (roi && roi->count == 2 * (int64_t)r->axes.count && oo_tensor_double(roi, at) == 0 &&
            oo_tensor_double(roi, r->axes.count + at) == 1);
}

int64_t oo_whole_resize_factor(oo_builder *b, const oo_resize *r, int at)
{
    int64_t axis = r->axes.items[at];
    if (!crops_nothing(r, at) || r->keeps_aspect)
        return 0;
    if (r->scales) {
        const oo_tensor *scales = oo_small_constant(r->scales, OO_SMALL_TENSOR);
        double scale = scales && at < scales->count ? oo_tensor_double(scales, at) : 0;
        return scale >= 1 && scale <= INT16_MAX && scale == floor(scale) ? (int64_t)scale : 0;
    }
    const oo_dim *before = oo_dim_of(r->x, axis);
    const oo_dim *after = oo_dim_of(r->y, axis);
    if (oo_dim_equal(before, after))
        return 1;
    int64_t size = oo_static_dim(r->x, axis);
    int64_t factor = size > 0 ? oo_static_dim(r->y, axis) / size : 2;
    return factor <= INT16_MAX && oo_dim_equal(oo_dim_affine(b->ctx, before, factor, 0), after)
               ? factor
               : 0;
}

bool oo_resize_repeats_elements(const oo_resize *r)
{
    const char *coordinates = "coordinate_transformation_mode";
    const oo_node *node = r->node;
    if (!oo_attr_is(node, "mode", "nearest") || !r->modern)
        return oo_attr_is(node, "mode", "nearest");
    if (oo_attr_is(node, "nearest_mode", "floor"))
        return oo_attr_is(node, coordinates, "asymmetric");
    return !oo_attr_is(node, "nearest_mode", "ceil") &&
           (oo_attr_is(node, coordinates, "half_pixel") ||
            oo_attr_is(node, coordinates, "pytorch_half_pixel"));
}
