#include "passes/lower/decompose/channel_blocks.h"

#include "base/strings.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/verify.h"

#include <inttypes.h>

enum {
    SMALL_BLOCK = 8,
    LARGE_BLOCK = 16,
    MOST_CHANNELS = 1 << 30
};

typedef struct {
    oo_channel_layout layout;
    int64_t channels; /* with the padding; 0 if not known */
} image;

typedef struct {
    oo_arena *arena;
    oo_channel_blocks blocks;
    const oo_node *node;
} survey;

bool oo_is_blocked_domain(const char *domain)
{
    return oo_same_text(domain, "com.microsoft.nchwc");
}

bool oo_is_blocked_operator(const oo_node *node)
{
    return oo_is_blocked_domain(node->domain) && !oo_callee(node);
}

static image *image_of(oo_channel_blocks *blocks, const oo_value *value)
{
    return oo_id_record(&blocks->values, value->id);
}

oo_channel_layout oo_layout_of(oo_channel_blocks *blocks, const oo_value *value)
{
    return value ? image_of(blocks, value)->layout : OO_LAYOUT_PLAIN;
}

static image operand(survey *s, int index)
{
    const oo_value *value = oo_input(s->node, index);
    return value ? *image_of(&s->blocks, value) : (image){0};
}

static bool require(survey *s, bool holds, const char *why_not)
{
    if (!holds && !s->blocks.obstacle)
        s->blocks.obstacle =
            oo_format(s->arena, "at %s, %s", oo_node_label(s->arena, s->node), why_not);
    return holds;
}

/* What the kernels demand is all that counts as proof of a block's size. */
static void kernel_demands(survey *s, bool holds)
{
    s->blocks.is_impossible |= !holds;
}

static image blocked(int64_t channels)
{
    return (image){OO_LAYOUT_BLOCKED, channels > 0 && channels <= MOST_CHANNELS ? channels : 0};
}

static image blocked_operand(survey *s, int index)
{
    image x = operand(s, index);
    require(s, x.layout == OO_LAYOUT_BLOCKED, "an operand does not come from ReorderInput or Conv");
    return blocked(x.channels);
}

static image reorder_input(survey *s)
{
    int64_t size = s->blocks.size;
    int64_t channels =
        oo_static_dim(oo_input(s->node, 0), oo_get_int(s->node, "channels_last", 0) ? 3 : 1);
    require(s, operand(s, 0).layout == OO_LAYOUT_PLAIN, "X is in blocks already");
    return blocked((blocked(channels).channels + size - 1) / size * size);
}

static image reorder_output(survey *s)
{
    int64_t padded = blocked_operand(s, 0).channels, channels = oo_get_int(s->node, "channels", 0);
    if (require(s, channels > 0, "channels is not positive") && padded)
        kernel_demands(s, channels <= padded && padded - channels < s->blocks.size);
    return (image){0};
}

static image convolution(survey *s)
{
    const oo_value *weights = oo_input(s->node, 1);
    int64_t size = s->blocks.size, groups = oo_get_int(s->node, "group", 1);
    int64_t filters = blocked(oo_static_dim(weights, 0)).channels;
    int64_t depth = blocked(oo_static_dim(weights, 1)).channels;
    s->blocks.size_matters = true;
    if (!require(s, oo_rank(weights) == 4 && oo_static_count(weights) > 0 && filters && depth,
                 "W has no fixed shape of four axes") ||
        !require(s, groups > 0 && filters % groups == 0, "group does not divide the filters"))
        return blocked(0);

    /* An image with less than one block of channels is read in the plain order. */
    image x = operand(s, 0);
    bool is_narrow = groups == 1 && depth < size, is_depthwise = depth == 1 && groups == filters;
    kernel_demands(s, filters % size == 0 && (!x.channels || x.channels == groups * depth));
    kernel_demands(s, is_narrow || is_depthwise ||
                          (depth % size == 0 && filters / groups % size == 0));
    require(s, x.layout == (is_narrow ? OO_LAYOUT_PLAIN : OO_LAYOUT_BLOCKED),
            "X is not in the order that its channels call for");
    require(s, !operand(s, 1).layout && !operand(s, 2).layout, "W or B is an image in blocks");
    if (oo_input(s->node, 3))
        blocked_operand(s, 3);
    return blocked(filters);
}

static void check_upsample(survey *s)
{
    const oo_node *node = s->node;
    const char *attr = "coordinate_transformation_mode";
    oo_ints scales = oo_get_ints(node, "scales");
    bool is_linear = oo_attr_is(node, "mode", "linear");
    require(s,
            scales.count == 4 && scales.items[0] == 1 && scales.items[1] == 1 &&
                scales.items[2] > 0 && scales.items[3] > 0,
            "scales does not enlarge height and width alone");
    require(s, is_linear || oo_attr_is(node, "mode", "nearest"), "its mode is not known");
    require(s,
            oo_attr_is(node, attr, "asymmetric") ||
                (is_linear &&
                 (oo_attr_is(node, attr, "half_pixel") || oo_attr_is(node, attr, "align_corners"))),
            "coordinate_transformation_mode does not suit its mode");
}

static image after_blocked_operator(survey *s)
{
    const oo_node *node = s->node;
    const oo_value *x = oo_input(node, 0);
    const char *mismatch =
        oo_runtime_schema(node) ? oo_runtime_mismatch(s->arena, node) : "the operator is not known";
    if (!require(s, !mismatch, mismatch) ||
        !require(s, oo_rank(x) < 0 || oo_rank(x) == 4, "X does not have four axes") ||
        !require(s, !oo_dtype_of(x) || oo_dtype_of(x) == OO_FLOAT, "X does not hold floats"))
        return blocked(0);
    if (oo_same_text(node->op_type, "ReorderInput"))
        return reorder_input(s);
    if (oo_same_text(node->op_type, "ReorderOutput"))
        return reorder_output(s);
    if (oo_same_text(node->op_type, "Conv"))
        return convolution(s);
    if (oo_same_text(node->op_type, "Upsample"))
        check_upsample(s);
    /* Unlike the standard's, this kernel would count what lies beyond the padding too. */
    require(s, !oo_get_int(node, "ceil_mode", 0) || !oo_get_int(node, "count_include_pad", 0),
            "count_include_pad is set together with ceil_mode");
    return blocked_operand(s, 0);
}

static bool is_elementwise(const oo_node *node)
{
    return oo_has_trait(node, OO_ELEMENTWISE) || node->op == OO_OP_Identity ||
           (oo_runtime_schema(node) && node->input_count == 1 &&
            oo_glob_matches("*Gelu", node->op_type));
}

static bool is_broadcast_within_image(const oo_value *x, const oo_value *result)
{
    for (int axis = 1; axis < 4; axis++)
        if (oo_static_dim(x, axis) == 1 && oo_static_dim(result, axis) != 1)
            return true;
    return false;
}

static image elementwise(survey *s, image result)
{
    for (int i = 0; i < s->node->input_count; i++) {
        const oo_value *x = oo_input(s->node, i);
        oo_channel_layout layout = operand(s, i).layout;
        if (!x || (!layout && oo_static_count(x) == 1 && oo_rank(x) <= 4))
            continue;
        require(s,
                layout == result.layout && (layout == OO_LAYOUT_SPLIT ||
                                            !is_broadcast_within_image(x, oo_result(s->node, 0))),
                "an image in blocks meets an operand of another order or shape");
    }
    return result;
}

static image concatenation(survey *s)
{
    int64_t total = 0;
    bool is_known = true;
    s->blocks.size_matters = true;
    for (int i = 0; i < s->node->input_count; i++) {
        int64_t channels = blocked_operand(s, i).channels;
        is_known = is_known && channels;
        total += channels;
    }
    return blocked(is_known ? total : 0);
}

/* Between [N, C, H, W] and [N, C / block, H, W, block], in either direction. */
static bool splits_or_joins(const oo_node *reshape, oo_channel_layout from)
{
    const oo_value *x = oo_input(reshape, 0), *y = oo_result(reshape, 0);
    if (oo_rank(y) != (from == OO_LAYOUT_SPLIT ? 4 : 5))
        return false;
    for (int axis = 0; axis < 4; axis++)
        if (axis != 1 && (!oo_dim_of(x, axis) || oo_dim_of(x, axis) != oo_dim_of(y, axis)))
            return false;
    return from == OO_LAYOUT_SPLIT || oo_static_dim(y, 4) > 0;
}

static image after_other_operator(survey *s)
{
    const oo_node *node = s->node;
    image x = {0};
    for (int i = 0; !x.layout && i < node->input_count; i++)
        x = operand(s, i);
    if (!x.layout ||
        (x.layout == OO_LAYOUT_BLOCKED && oo_ignores_elements(node, 0) && node->input_count == 1))
        return (image){0};
    if (is_elementwise(node))
        return elementwise(s, x);
    if (node->op == OO_OP_Concat && oo_get_int(node, "axis", 0) == 1)
        return concatenation(s);
    if (!require(s,
                 node->op == OO_OP_Reshape && !operand(s, 1).layout &&
                     splits_or_joins(node, x.layout),
                 "an image in blocks is read as if it were in the plain order"))
        return (image){0};
    if (x.layout == OO_LAYOUT_SPLIT)
        return blocked(x.channels);
    kernel_demands(s, oo_static_dim(oo_result(node, 0), 4) == s->blocks.size);
    return (image){OO_LAYOUT_SPLIT, x.channels};
}

static void survey_graph(oo_graph *graph, void *argument)
{
    survey *s = argument;
    OO_FOR_EACH_NODE (node, graph) {
        s->node = node;
        image result =
            oo_is_blocked_operator(node) ? after_blocked_operator(s) : after_other_operator(s);
        for (int i = 0; result.layout && i < node->output_count; i++) {
            const oo_value *y = node->outputs[i];
            if (y &&
                require(s, !y->output_uses && !y->pinned, "an image leaves the graph in blocks"))
                *image_of(&s->blocks, y) = result;
        }
    }
}

static oo_channel_blocks assuming_size(oo_arena *arena, oo_model *model, int64_t size)
{
    survey s = {arena, {.size = size, .values = oo_id_table_new(arena, sizeof(image))}, NULL};
    oo_visit_graphs(model->graph, survey_graph, &s);
    if (s.blocks.is_impossible)
        s.blocks.obstacle =
            oo_format(arena, "the model's channels do not fit blocks of %" PRId64, size);
    return s.blocks;
}

oo_channel_blocks oo_find_channel_blocks(oo_arena *arena, oo_model *model, int64_t size)
{
    if (size)
        return assuming_size(arena, model, size);
    oo_channel_blocks small = assuming_size(arena, model, SMALL_BLOCK);
    oo_channel_blocks large = assuming_size(arena, model, LARGE_BLOCK);
    if (small.is_impossible && !large.is_impossible)
        return large;
    if (small.is_impossible)
        small.obstacle = "the model's channels fit neither blocks of 8 nor blocks of 16";
    else if (!large.is_impossible && small.size_matters && !(small.obstacle && large.obstacle))
        small.obstacle =
            "the graph does not show whether its channels lie in blocks of 8 or 16; use "
            "decompose(channel-block=16) if a processor with AVX-512 saved it, and "
            "channel-block=8 for another x86";
    return small;
}
