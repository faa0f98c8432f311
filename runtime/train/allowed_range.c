#include "runtime/train/allowed_range.h"

#include <stdlib.h>

#include "base/strings.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/signature.h"
#include "ir/graph/traits.h"

static bool only_reshapes(const oo_use *use)
{
    return oo_role_of_use(use) == OO_OPERAND_MOVED && oo_has_trait(use->node, OO_ONLY_RESHAPES);
}

/* The rows of the smallest table that the elements index; negative if there is none. */
static int64_t rows_indexed(const oo_value *indices, int depth)
{
    int64_t least = -1;
    OO_FOR_EACH_USE (use, indices) {
        const oo_node *node = use->node;
        if (!node || node->graph->owner)
            continue;
        int64_t rows = -1, place = use - node->inputs;
        bool is_packed = oo_same_text(node->op_type, "GatherBlockQuantized");
        if (place == 1 &&
            (node->op == OO_OP_Gather || (is_packed && !oo_get_int(node, "gather_axis", 0))))
            rows = oo_static_dim(oo_input(node, 0), oo_get_int(node, "axis", 0));
        else if (depth < OO_MAX_NESTING && only_reshapes(use))
            rows = rows_indexed(oo_result(node, 0), depth + 1);
        least = rows >= 0 && (least < 0 || rows < least) ? rows : least;
    }
    return least;
}

/* For the labels of a loss that the model has, or that was appended. */
static oo_allowed_range classes_of(const oo_value *labels, int depth)
{
    OO_FOR_EACH_USE (use, labels) {
        const oo_node *node = use->node;
        if (!node || node->graph->owner)
            continue;
        bool is_loss = node->op == OO_OP_SoftmaxCrossEntropyLoss ||
                       node->op == OO_OP_NegativeLogLikelihoodLoss;
        oo_allowed_range found = {0};
        if (is_loss && use == node->inputs + 1 && oo_static_dim(oo_input(node, 0), 1) > 0)
            found = (oo_allowed_range){.what = "class",
                                       .high = oo_static_dim(oo_input(node, 0), 1) - 1,
                                       .has_ignored = oo_find_attr(node, "ignore_index") != NULL,
                                       .ignored = oo_get_int(node, "ignore_index", 0)};
        else if (depth < OO_MAX_NESTING && only_reshapes(use))
            found = classes_of(oo_result(node, 0), depth + 1);
        if (found.what)
            return found;
    }
    return (oo_allowed_range){0};
}

oo_allowed_range oo_allowed_range_of(const oo_value *input)
{
    if (!oo_dtype_is_integer(oo_dtype_of(input)))
        return (oo_allowed_range){0};
    const char *labels = oo_value_note(input, OO_LABELS_KEY);
    if (labels) {
        const char *classes = oo_value_note(input, OO_CLASSES_KEY);
        const char *ignored = oo_value_note(input, OO_IGNORE_INDEX_KEY);
        int64_t count = classes ? strtoll(classes, NULL, 10) : 0;
        return (oo_allowed_range){.what = "label",
                                  .high = count > 0 ? count - 1 : INT64_MAX,
                                  .has_ignored = ignored != NULL,
                                  .ignored = ignored ? strtoll(ignored, NULL, 10) : 0,
                                  .skips_first = oo_same_text(labels, "next-token")};
    }
    int64_t rows = rows_indexed(input, 0);
    if (rows < 0)
        return classes_of(input, 0);
    /* Gather would count a negative one from the end, but among tokens it is an ignored label. */
    if (oo_glob_matches("*input_ids", input->name))
        return (oo_allowed_range){.what = "token id", .high = rows - 1};
    return (oo_allowed_range){.what = "index", .low = -rows, .high = rows - 1};
}
