/* Control flow for back ends that have none: both branches of an If, and every turn of a loop. */
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/infer/infer.h"
#include "passes/analysis/fixed_loops.h"
#include "passes/lower/legalize/node_copies.h"
#include "patterns/rule.h"

enum {
    MOST_UNROLLED_NODES = 1 << 17
};

static bool decline(oo_rewrite *rewrite, const char *why)
{
    rewrite->why_not = why;
    return false;
}

static oo_value *result_of(const oo_cloner *cloner, const oo_graph *body, int index)
{
    return oo_clone_lookup(cloner, body->outputs.items[index]->use.value);
}

static bool copy_constants(oo_builder *b, oo_cloner *cloner, const oo_graph *body)
{
    OO_FOR_EACH_INITIALIZER (value, body) {
        if (!value->initializer)
            return false;
        if (!value->input)
            oo_clone_bind(cloner, value, oo_build_constant(b, value->initializer));
    }
    OO_FOR_EACH_NODE (node, body)
        if (node->op == OO_OP_Constant)
            oo_infer_node(oo_build_copy(b, cloner, node));
    return true;
}

static void copy_nodes(oo_builder *b, oo_cloner *cloner, const oo_graph *body)
{
    OO_FOR_EACH_NODE (node, body) {
        if (node->op == OO_OP_Identity)
            oo_clone_bind(cloner, node->outputs[0], oo_clone_lookup(cloner, oo_input(node, 0)));
        else if (node->op != OO_OP_Constant)
            oo_infer_node(oo_build_copy(b, cloner, node));
    }
}

/* If. */

/* A condition may be all that keeps an index in range, a divisor from zero or two sizes equal. */
static bool can_fail(const oo_node *node)
{
    bool divides = (node->op == OO_OP_Div || node->op == OO_OP_Mod) &&
                   !oo_dtype_is_float(oo_dtype_of(oo_input(node, 0)));
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        bool steers = divides ? i == 1
                              : oo_role_of_operand(node, i) == OO_OPERAND_INDEX &&
                                    oo_dtype_is_integer(oo_dtype_of(input));
        if (input && (oo_static_count(input) < 0 || (steers && !oo_constant(input))))
            return true;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && oo_static_count(node->outputs[i]) < 0)
            return true;
    return !node->op || (node->has_subgraphs && node->op != OO_OP_If);
}

static void find_risks(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= can_fail(node);
}

static bool select_from_branches(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_graph *branches[] = {oo_get_graph(node, "then_branch"), oo_get_graph(node, "else_branch")};
    oo_cloner cloner = oo_cloner_new(b->scratch);
    for (int i = 0; i < OO_COUNT(branches); i++) {
        bool is_risky = false;
        oo_visit_graphs(branches[i], find_risks, &is_risky);
        if (is_risky || !copy_constants(b, &cloner, branches[i]))
            return decline(rewrite, "a branch might fail if it ran when it is not chosen");
        copy_nodes(b, &cloner, branches[i]);
    }
    oo_value *condition = oo_build_reshape(b, oo_input(node, 0), oo_build_ints(b, (oo_ints){0}));
    for (int i = 0; i < node->output_count; i++) {
        oo_value *yes = result_of(&cloner, branches[0], i),
                 *no = result_of(&cloner, branches[1], i);
        if (!oo_same_shape(yes, no))
            return decline(rewrite, "the branches' results may differ in shape");
        rewrite->results[i] = yes == no ? yes : OO_EMIT(b, Where, condition, yes, no);
    }
    return true;
}

/* Loops. */

static bool fits_limit(const oo_graph *body, int64_t trips)
{
    return trips > 0 && trips <= MOST_UNROLLED_NODES / (body->node_count + 1);
}

/* Runs the body once. The first `carried` results go back to its inputs from `first_input` on, and
 * all are noted in `slices`. */
typedef struct {
    oo_builder *b;
    oo_cloner cloner;
    const oo_graph *body;
    int first_input, first_output, carried, result_count;
    oo_value **latest;
    oo_values *slices;
} unrolling;

static bool start_unrolling(unrolling *u, oo_rewrite *rewrite)
{
    u->cloner = oo_cloner_new(u->b->scratch);
    u->result_count = rewrite->node->output_count;
    u->latest = rewrite->results;
    u->slices = OO_NEW_ARRAY(u->b->scratch, oo_values, u->result_count);
    for (int i = 0; i < u->carried; i++)
        u->latest[i] = oo_input(rewrite->node, u->first_input + i);
    return copy_constants(u->b, &u->cloner, u->body);
}

static void take_turn(unrolling *u)
{
    for (int i = 0; i < u->carried; i++)
        oo_clone_bind(&u->cloner, u->body->inputs.items[u->first_input + i], u->latest[i]);
    copy_nodes(u->b, &u->cloner, u->body);
    for (int i = 0; i < u->result_count; i++) {
        u->latest[i] = result_of(&u->cloner, u->body, u->first_output + i);
        OO_PUSH(u->b->scratch, &u->slices[i], u->latest[i]);
    }
}

static bool unroll_loop(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    int trips = oo_fixed_trips(node);
    unrolling u = {b, .body = body, .first_input = OO_FIRST_CARRIED, .first_output = 1,
                   .carried = node->input_count - OO_FIRST_CARRIED};
    if (!fits_limit(body, trips) || !start_unrolling(&u, rewrite))
        return decline(rewrite, "its number of turns is not a small constant");
    oo_value *const *inputs = body->inputs.items;
    for (int trip = 0; trip < trips; trip++) {
        oo_clone_bind(&u.cloner, inputs[0], oo_build_loop_counter(b, inputs[0], OO_INT64, trip));
        oo_clone_bind(&u.cloner, inputs[1], oo_build_loop_counter(b, inputs[1], OO_BOOL, true));
        take_turn(&u);
    }
    for (int i = u.carried; i < node->output_count; i++)
        rewrite->results[i] = oo_build_stack(b, u.slices[i], 0);
    return true;
}

static int64_t listed(const oo_node *node, const char *name, int index)
{
    oo_ints list = oo_get_ints(node, name);
    return index < list.count ? list.items[index] : 0;
}

static void reverse(oo_values values)
{
    for (int i = 0, k = values.count - 1; i < k; i++, k--) {
        oo_value *first = values.items[i];
        values.items[i] = values.items[k];
        values.items[k] = first;
    }
}

static bool unroll_scan(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    const oo_graph *body = oo_get_graph(node, "body");
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (oo_has_old_meaning(node) || node->schema->since < 9 || scanned < 1 ||
        scanned > node->input_count || node->input_count - scanned > node->output_count)
        return false;
    unrolling u = {b, .body = body, .carried = node->input_count - (int)scanned};
    int64_t trips = -1;
    for (int i = 0; trips < 0 && i < scanned; i++)
        trips = oo_static_dim(oo_input(node, u.carried + i), listed(node, "scan_input_axes", i));
    if (!fits_limit(body, trips) || !start_unrolling(&u, rewrite))
        return decline(rewrite, "its number of turns is not a small constant");
    for (int64_t trip = 0; trip < trips; trip++) {
        for (int i = 0; i < scanned; i++) {
            int64_t at = listed(node, "scan_input_directions", i) ? trips - 1 - trip : trip;
            oo_clone_bind(&u.cloner, body->inputs.items[u.carried + i],
                          oo_build_gather(b, oo_input(node, u.carried + i),
                                          listed(node, "scan_input_axes", i), oo_build_int(b, at)));
        }
        take_turn(&u);
    }
    for (int i = u.carried; i < node->output_count; i++) {
        if (listed(node, "scan_output_directions", i - u.carried))
            reverse(u.slices[i]);
        rewrite->results[i] =
            oo_build_stack(b, u.slices[i], listed(node, "scan_output_axes", i - u.carried));
    }
    return true;
}

const oo_rule oo_rules_straight_line[] = {
    {"select_from_branches", "legalize", OO_OP_If, .rewrite = select_from_branches},
    {"unroll_loop", "legalize", OO_OP_Loop, .rewrite = unroll_loop},
    {"unroll_scan", "legalize", OO_OP_Scan, .rewrite = unroll_scan},
    {0},
};
