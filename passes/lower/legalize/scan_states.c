/* For a runtime that merges equal constants, and then confuses the states that start from them.
 * Each is made to depend on data, without any change to its elements. */
#include "ir/build/branches_and_loops.h"
#include "ir/build/common_graphs.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "passes/lower/legalize/legalizer.h"

#include <math.h>

static bool is_fixed(const oo_value *value)
{
    return oo_constant(value) || (value->producer && isfinite(oo_folding_cost(value->producer)));
}

static bool has_earlier_twin(const oo_node *scan, int index)
{
    const oo_value *state = oo_input(scan, index);
    for (int i = 0; i < index; i++)
        if (oo_same_shape(oo_input(scan, i), state) && is_fixed(oo_input(scan, i)))
            return is_fixed(state);
    return false;
}

/* A bool that is known only at run time; NULL if the Scan reads nothing of the kind. */
static oo_value *unforeseeable_flag(oo_builder *b, const oo_node *scan)
{
    oo_values read = oo_captures(b->scratch, scan);
    for (int i = 0; i < scan->input_count; i++)
        OO_PUSH(b->scratch, &read, oo_input(scan, i));
    for (int i = read.count - 1; i >= 0; i--) {
        if (is_fixed(read.items[i]) || !oo_dtype_of(read.items[i]))
            continue;
        oo_value *peak = OO_EMIT_WITH(b, ReduceMax, OO_ATTRS(oo_attr_int("keepdims", 0)),
                                      oo_build_cast(b, read.items[i], OO_FLOAT));
        return OO_EMIT(b, Less, peak, oo_build_scalar(b, OO_FLOAT, 0));
    }
    return NULL;
}

static void hide_twins(oo_graph *graph, void *scratch)
{
    OO_FOR_EACH_NODE (scan, graph) {
        if (scan->op != OO_OP_Scan)
            continue;
        oo_builder b = oo_builder_new(scratch, graph, scan);
        oo_value *flag = NULL;
        for (int i = 1; i < scan->input_count - oo_get_int(scan, "num_scan_inputs", 0); i++) {
            if (!has_earlier_twin(scan, i))
                continue;
            flag = flag ? flag : unforeseeable_flag(&b, scan);
            if (flag)
                oo_set_input(scan, i,
                             OO_EMIT(&b, Where, flag, oo_input(scan, i), oo_input(scan, i)));
        }
        oo_builder_commit(&b);
    }
}

void oo_separate_scan_states(oo_run *run)
{
    oo_visit_graphs(run->model->graph, hide_twins, run->scratch);
}
