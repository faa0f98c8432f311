/* For back ends whose Scan runs only forwards along the first axis: the operands are turned
 * instead. */
#include "ir/build/channel_layout.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "passes/lower/legalize/node_copies.h"
#include "patterns/rule.h"

enum {
    FIRST_OPSET_WITH_SCAN_AXES = 9
};

static const char *const INPUT_AXES = "scan_input_axes";
static const char *const INPUT_DIRECTIONS = "scan_input_directions";
static const char *const OUTPUT_AXES = "scan_output_axes";
static const char *const OUTPUT_DIRECTIONS = "scan_output_directions";

/* NULL if the axis is not known. */
static oo_value *in_order_of_reading(oo_builder *b, const oo_node *scan, int index, oo_value *x)
{
    int64_t axis = oo_get_listed_int(scan, INPUT_AXES, index);
    bool moves = axis != 0;
    if (moves && !oo_normalize_axis(&axis, oo_rank(x)))
        return NULL;
    if (moves)
        x = oo_build_move_axis(b, x, (int)axis, 0);
    return oo_get_listed_int(scan, INPUT_DIRECTIONS, index) ? oo_build_reversed(b, x, 0) : x;
}

/* NULL if the axis is not known. */
static oo_value *as_stacked_by(oo_builder *b, const oo_node *scan, int index, oo_value *y)
{
    int64_t axis = oo_get_listed_int(scan, OUTPUT_AXES, index);
    bool moves = axis != 0;
    if (oo_get_listed_int(scan, OUTPUT_DIRECTIONS, index))
        y = oo_build_reversed(b, y, 0);
    if (moves && !oo_normalize_axis(&axis, oo_rank(y)))
        return NULL;
    return moves ? oo_build_move_axis(b, y, 0, (int)axis) : y;
}

static bool scan_forwards(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const char *const orders[] = {INPUT_AXES, INPUT_DIRECTIONS, OUTPUT_AXES, OUTPUT_DIRECTIONS};
    bool has_order = false;
    for (int i = 0; i < OO_COUNT(orders); i++)
        has_order |= oo_find_attr(node, orders[i]) != NULL;
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (!has_order || node->schema->since < FIRST_OPSET_WITH_SCAN_AXES || scanned < 1 ||
        scanned > node->input_count)
        return false;

    int carried = node->input_count - (int)scanned;
    oo_value **sequences = OO_NEW_ARRAY(b->scratch, oo_value *, scanned);
    for (int i = 0; i < scanned; i++) {
        sequences[i] = in_order_of_reading(b, node, i, oo_input(node, carried + i));
        if (!sequences[i])
            return false;
    }
    oo_cloner cloner = oo_cloner_new(b->scratch);
    oo_node *scan = oo_build_copy(b, &cloner, node);
    for (int i = 0; i < scanned; i++)
        oo_set_input(scan, carried + i, sequences[i]);
    for (int i = 0; i < OO_COUNT(orders); i++)
        oo_remove_attr(scan, orders[i]);
    oo_infer_node(scan);

    for (int i = 0; i < node->output_count; i++) {
        oo_value *y = scan->outputs[i];
        rewrite->results[i] = y && i >= carried ? as_stacked_by(b, node, i - carried, y) : y;
        if (y && !rewrite->results[i])
            return false;
    }
    return true;
}

const oo_rule oo_rules_forward_scans[] = {
    {"scan_forwards", "legalize", OO_OP_Scan, .rewrite = scan_forwards},
    {0},
};
