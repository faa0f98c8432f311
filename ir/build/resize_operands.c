#include "ir/build/resize_operands.h"

#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"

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
