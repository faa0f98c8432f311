/* Col2Im as a sum of its columns at their places in the padded image. It belongs to the core set,
 * and is lowered only on request. */
#include "ir/build/sliding_window.h"
#include "ir/build/widening.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "patterns/rule.h"

static bool decompose_col2im(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_value *x = oo_build_ranked(b, oo_input(node, 0), 3);
    oo_window window;
    rewrite->why_not = "its number of spatial axes is not known, or an attribute does not fit it";
    if (oo_rank(x) != 3 || !oo_window_over(b, node, oo_input(node, 1), oo_input(node, 2), &window))
        return false;
    oo_value *taps = OO_EMIT_WITH(b, Flatten, OO_ATTRS(oo_attr_int("axis", window.rank)),
                                  oo_build_window_indices(b, &window));
    oo_value *places = oo_build_merged(b, oo_build_transpose(b, taps, OO_INTS(1, 0)), OO_INTS(2));
    oo_value *channels =
        OO_EMIT(b, Div, oo_build_dims(b, x, OO_INTS(1)), OO_EMIT(b, ReduceProd, window.kernel));
    oo_value *planes =
        oo_build_concat(b, 0, OO_OPERANDS(oo_build_dims(b, x, OO_INTS(0)), channels));
    oo_value *columns = OO_RESHAPE(b, oo_build_widened(b, x), planes, oo_build_shape(b, places));
    oo_value *padded = OO_EMIT(b, Add, window.image, OO_EMIT(b, Add, window.begin, window.end));
    oo_value *shape = oo_build_concat(b, 0, OO_OPERANDS(planes, OO_EMIT(b, ReduceProd, padded)));
    oo_value *sums = OO_EMIT_WITH(
        b, ScatterElements, OO_ATTRS(oo_attr_int("axis", 2), oo_attr_string("reduction", "add")),
        oo_build_filled(b, 0, columns, shape), oo_build_expand_like(b, places, columns), columns);
    oo_value *image = OO_RESHAPE(b, sums, planes, padded);
    if (!oo_ints_equal(window.pads, oo_repeated(b, 0, 2 * window.rank)))
        image = OO_EMIT(b, Slice, image, window.begin, OO_EMIT(b, Add, window.begin, window.image),
                        oo_build_ints(b, oo_ints_range(b->scratch, 2, 2 + window.rank)));
    rewrite->results[0] = oo_build_cast_like(b, image, x);
    return true;
}

const oo_rule oo_rules_column_decompositions[] = {
    {"decompose Col2Im", "decompose", OO_OP_Col2Im, .rewrite = decompose_col2im},
    {0},
};
