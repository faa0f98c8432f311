/* Sequences whose items are known become those items, and so do optionals.
 *
 * Every such sequence is first spelled as a SequenceConstruct, which its readers then look into. */
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/simplify/fold/fold.h"

enum {
    MAX_ITEMS = 1024,
    MAX_EDITED_ITEMS = 64, /* each insertion copies the list */
};

/* Without a result nothing changes. Closes the builder's arena. */
static bool finish(oo_builder *b, oo_node *node, oo_value *result)
{
    if (result) {
        oo_replace_node(node, &result, 1);
        oo_builder_commit(b);
    }
    oo_arena_close(b->scratch);
    return result != NULL;
}

static oo_value *construct(oo_builder *b, oo_value *const *items, int count)
{
    return oo_build_value(b, OO_OP_SequenceConstruct, OO_NO_ATTRS, items, count);
}

/* The node's position operand, made non-negative and at most `last`, which is also its default. */
static bool read_position(const oo_node *node, int index, int length, int last, int *position)
{
    double number = last;
    if (oo_input(node, index) && !oo_constant_number(oo_input(node, index), &number))
        return false;
    number += number < 0 ? length : 0;
    if (!(number >= 0 && number <= last))
        return false;
    *position = (int)number;
    return true;
}

static oo_value *edit_list(oo_builder *b, const oo_node *node, const oo_node *list)
{
    bool inserts = node->op == OO_OP_SequenceInsert;
    int length = list->input_count, position;
    if (length >= MAX_EDITED_ITEMS || (!inserts && length < 2) ||
        !read_position(node, inserts ? 2 : 1, length, inserts ? length : length - 1, &position))
        return NULL;
    oo_values items = {0};
    for (int i = 0; i <= length; i++) {
        if (inserts && i == position)
            OO_PUSH(b->scratch, &items, oo_input(node, 1));
        if (i < length && (inserts || i != position))
            OO_PUSH(b->scratch, &items, oo_input(list, i));
    }
    return construct(b, items.items, items.count);
}

static oo_value *concatenate(oo_builder *b, const oo_node *node, const oo_node *list)
{
    int64_t axis = oo_get_int(node, "axis", 0);
    bool stacks = oo_get_int(node, "new_axis", 0);
    if (list->input_count == 0 || list->input_count > MAX_ITEMS)
        return NULL;
    oo_value **items = OO_NEW_ARRAY(b->scratch, oo_value *, list->input_count);
    for (int i = 0; i < list->input_count; i++)
        items[i] = oo_input(list, i);
    for (int i = 0; stacks && i < list->input_count; i++)
        items[i] = OO_EMIT(b, Unsqueeze, items[i], oo_build_ints(b, OO_INTS(axis)));
    if (list->input_count == 1)
        return items[0];
    return oo_build_value(b, OO_OP_Concat, OO_ATTRS(oo_attr_int("axis", axis)), items,
                          list->input_count);
}

/* Stacking takes an Unsqueeze for each item, which pays only if those then fold. */
static bool pays_to_stack(const oo_folder *folder, const oo_node *list)
{
    int varying = 0;
    for (int i = 0; i < list->input_count && i <= MAX_ITEMS; i++)
        varying += !oo_foreseen_constant(folder, oo_input(list, i));
    return varying <= 1;
}

static oo_value *read_list(const oo_folder *folder, oo_builder *b, const oo_node *node,
                           const oo_node *list)
{
    int length = list->input_count, position;
    switch (node->op) {
    case OO_OP_SequenceAt:
        return read_position(node, 1, length, length - 1, &position) ? oo_input(list, position)
                                                                     : NULL;
    case OO_OP_SequenceInsert:
    case OO_OP_SequenceErase:
        return edit_list(b, node, list);
    case OO_OP_ConcatFromSequence:
        if (oo_get_int(node, "new_axis", 0) && !pays_to_stack(folder, list))
            return NULL;
        return concatenate(b, node, list);
    case OO_OP_SequenceLength:
        return oo_build_int(b, length);
    case OO_OP_Identity:
        return oo_replaces_freely(node->outputs[0], list->outputs[0]) ? list->outputs[0] : NULL;
    default:
        return NULL;
    }
}

bool oo_fold_sequence(oo_folder *folder, oo_node *node)
{
    const oo_node *list = oo_produced_by(oo_input(node, 0), OO_OP_SequenceConstruct);
    list = list ? list : oo_produced_by(oo_input(node, 0), OO_OP_SequenceEmpty);
    if (!list || !oo_result(node, 0))
        return false;
    oo_builder b = oo_builder_after(node);
    return finish(&b, node, read_list(folder, &b, node, list));
}

/* -1 if it is not known. */
static int64_t count_pieces(const oo_node *node, int64_t axis, int64_t *chunk)
{
    const oo_value *split = oo_input(node, 1);
    int64_t size = oo_static_dim(oo_input(node, 0), axis);
    oo_ints given = OO_INTS(1);
    if (oo_rank(split) == 1)
        return oo_dtype_of(split) == OO_INT64 || oo_constant(split) ? oo_static_dim(split, 0) : -1;
    if (size < 0 || (split && (oo_rank(split) != 0 || !oo_constant_ints(split, &given))))
        return -1;
    *chunk = given.items[0];
    return *chunk > 0 ? size / *chunk + (size % *chunk != 0) : -1;
}

/* NULL if the model's opset has no way to pass them. */
static oo_value *piece_sizes(oo_builder *b, const oo_node *node, int64_t axis, int count,
                             int64_t chunk)
{
    oo_ints given;
    if (oo_rank(oo_input(node, 1)) == 1) {
        if (oo_constant_ints(oo_input(node, 1), &given))
            return oo_build_ints(b, given);
        return oo_builder_opset(b) >= 13 ? oo_input(node, 1) : NULL;
    }
    int64_t *sizes = OO_NEW_ARRAY(b->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        sizes[i] = i + 1 < count ? chunk : oo_static_dim(oo_input(node, 0), axis) - i * chunk;
    return oo_build_ints(b, (oo_ints){sizes, count});
}

static bool is_only_indexed(const oo_value *sequence, int length)
{
    int position;
    OO_FOR_EACH_USE (use, sequence) {
        oo_op op = use->node ? use->node->op : OO_OP_UNKNOWN;
        bool indexed =
            op == OO_OP_SequenceAt && read_position(use->node, 1, length, length - 1, &position);
        bool joined = op == OO_OP_ConcatFromSequence && !oo_get_int(use->node, "new_axis", 0);
        if (!indexed && !joined && op != OO_OP_SequenceLength)
            return false;
    }
    return !sequence->pinned;
}

static bool split_into_values(oo_node *node)
{
    int64_t axis = oo_get_int(node, "axis", 0), chunk = 0;
    int64_t count = count_pieces(node, axis, &chunk);
    if (count < 1 || count > MAX_ITEMS || !is_only_indexed(node->outputs[0], (int)count))
        return false;
    oo_builder b = oo_builder_after(node);
    oo_value *sizes = piece_sizes(&b, node, axis, (int)count, chunk);
    if (!sizes)
        return finish(&b, node, NULL);
    const oo_node *split = oo_build_node(&b, OO_OP_Split, OO_ATTRS(oo_attr_int("axis", axis)),
                                         OO_OPERANDS(oo_input(node, 0), sizes), (int)count);
    return finish(&b, node, construct(&b, split->outputs, (int)count));
}

/* An item of a tensor that was taken apart along an axis, of whatever length. */
static bool gather_item(oo_node *node)
{
    const oo_node *split = oo_produced_by(oo_input(node, 0), OO_OP_SplitToSequence);
    if (!split || oo_input(split, 1) || oo_get_int(split, "keepdims", 1) ||
        oo_rank(oo_input(node, 1)) != 0)
        return false;
    oo_builder b = oo_builder_after(node);
    return finish(&b, node,
                  OO_EMIT_WITH(&b, Gather,
                               OO_ATTRS(oo_attr_int("axis", oo_get_int(split, "axis", 0))),
                               oo_input(split, 0), oo_input(node, 1)));
}

bool oo_fold_split_sequence(oo_folder *folder, oo_node *node)
{
    if (node->op == OO_OP_SequenceAt)
        return gather_item(node);
    /* keepdims should not matter once sizes are given, but to some runtimes it does. */
    return node->op == OO_OP_SplitToSequence && !folder->skipped[OO_FOLD_SEQUENCE] &&
           oo_get_int(node, "keepdims", 1) && split_into_values(node);
}

bool oo_fold_optional(oo_folder *folder, oo_node *node)
{
    if (node->op != OO_OP_OptionalGetElement && node->op != OO_OP_OptionalHasElement)
        return false;
    oo_value *content = oo_input(node, 0);
    if (oo_produced_by(content, OO_OP_Optional))
        content = oo_input(content->producer, 0);
    else if (content && (!content->type || (content->type->kind != OO_TYPE_TENSOR &&
                                            content->type->kind != OO_TYPE_SEQUENCE)))
        return false;
    if (node->op == OO_OP_OptionalGetElement) {
        if (content)
            oo_replace_node(node, &content, 1);
        return content != NULL;
    }
    const oo_tensor *answer =
        oo_tensor_filled(folder->run->ctx->arena, OO_BOOL, (oo_ints){0}, content != NULL);
    oo_replace_with_constant(&folder->pool, node->outputs[0], answer, true);
    oo_remove_and_prune(node);
    return true;
}
