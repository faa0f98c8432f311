/* Control flow for back ends that have none: both branches of an If, and every turn of a loop. */
#include "ir/build/common_graphs.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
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
        if (value->input)
            continue;
        oo_value *copy = oo_build_constant(b, value->initializer);
        if (!copy->name && oo_dtype_is_float(value->initializer->dtype) && oo_rank(value) > 0)
            copy->name = value->name; /* a weight is known by it */
        oo_clone_bind(cloner, value, copy);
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

static bool surely_broadcasts(const oo_value *operand, const oo_value *result)
{
    bool fits = oo_rank(operand) >= 0 && oo_rank(operand) <= oo_rank(result);
    for (int i = -oo_rank(operand); fits && i < 0; i++)
        fits = oo_static_dim(operand, i) == 1 ||
               oo_dim_equal(oo_dim_of(operand, i), oo_dim_of(result, i));
    return fits;
}

/* The nodes in an If's branches answer for themselves. */
static bool has_safe_sizes(const oo_node *node)
{
    bool is_elementwise = oo_has_trait(node, OO_ELEMENTWISE) || node->op == OO_OP_Identity;
    for (int i = 0; i < node->input_count; i++) {
        const oo_value *input = oo_input(node, i);
        if (input && (is_elementwise ? !surely_broadcasts(input, oo_result(node, 0))
                                     : oo_static_count(input) < 0))
            return false;
    }
    for (int i = 0; !is_elementwise && node->op != OO_OP_If && i < node->output_count; i++)
        if (node->outputs[i] && oo_static_count(node->outputs[i]) < 0)
            return false;
    return true;
}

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
        if (input && steers && !oo_constant(input))
            return true;
    }
    return !node->op || (node->has_subgraphs && node->op != OO_OP_If) || !has_safe_sizes(node);
}

static void find_risks(oo_graph *graph, void *found)
{
    OO_FOR_EACH_NODE (node, graph)
        *(bool *)found |= can_fail(node);
}

/* Unrolling a loop makes such conditions, as in a test for the first turn. */
static bool take_known_branch(oo_rewrite *rewrite)
{
    const oo_node *node = rewrite->node;
    double condition = 0;
    if (!oo_constant_number(oo_input(node, 0), &condition))
        return decline(rewrite, "its condition is not a constant");
    const oo_graph *branch = oo_get_graph(node, condition != 0 ? "then_branch" : "else_branch");
    oo_cloner cloner = oo_cloner_new(rewrite->b->scratch);
    if (branch->outputs.count != node->output_count || !copy_constants(rewrite->b, &cloner, branch))
        return false;
    copy_nodes(rewrite->b, &cloner, branch);
    for (int i = 0; i < node->output_count; i++)
        rewrite->results[i] = result_of(&cloner, branch, i);
    return true;
}

static bool select_from_branches(oo_rewrite *rewrite)
{
    oo_builder *b = rewrite->b;
    const oo_node *node = rewrite->node;
    oo_graph *branches[] = {oo_get_graph(node, "then_branch"), oo_get_graph(node, "else_branch")};
    oo_cloner cloner = oo_cloner_new(b->scratch);
    for (int i = 0; i < OO_COUNT(branches); i++) {
        bool is_risky = branches[i]->outputs.count != node->output_count;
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

typedef struct {
    int64_t nodes;
    bool is_seeded;
} census;

static void count_nodes(oo_graph *graph, void *user)
{
    census *c = user;
    c->nodes += graph->node_count;
    OO_FOR_EACH_NODE (node, graph)
        c->is_seeded |= oo_node_is_random(node) && oo_find_attr(node, "seed");
}

static bool may_unroll(oo_rewrite *rewrite, oo_graph *body, int64_t trips)
{
    census c = {.nodes = 1};
    oo_visit_graphs(body, count_nodes, &c);
    if (trips <= 0 || trips > MOST_UNROLLED_NODES / c.nodes)
        return decline(rewrite, "its number of turns is not a small constant");
    return !c.is_seeded ||
           decline(rewrite, "copies of a seeded node would all draw the same numbers");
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
    oo_graph *body = oo_get_graph(node, "body");
    int trips = oo_fixed_trips(node);
    unrolling u = {b, .body = body, .first_input = OO_FIRST_CARRIED, .first_output = 1,
                   .carried = node->input_count - OO_FIRST_CARRIED};
    if (!may_unroll(rewrite, body, trips) || !start_unrolling(&u, rewrite))
        return false;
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
    oo_graph *body = oo_get_graph(node, "body");
    int64_t scanned = oo_get_int(node, "num_scan_inputs", 0);
    if (oo_has_old_meaning(node) || node->schema->since < 9 || scanned < 1 ||
        scanned > node->input_count || node->input_count - scanned > node->output_count ||
        body->inputs.count != node->input_count || body->outputs.count != node->output_count)
        return false;
    unrolling u = {b, .body = body, .carried = node->input_count - (int)scanned};
    int64_t trips = -1;
    for (int i = 0; trips < 0 && i < scanned; i++)
        trips = oo_static_dim(oo_input(node, u.carried + i),
                              oo_get_listed_int(node, "scan_input_axes", i));
    if (!may_unroll(rewrite, body, trips) || !start_unrolling(&u, rewrite))
        return false;
    for (int64_t trip = 0; trip < trips; trip++) {
        for (int i = 0; i < scanned; i++) {
            int64_t at =
                oo_get_listed_int(node, "scan_input_directions", i) ? trips - 1 - trip : trip;
            oo_clone_bind(&u.cloner, body->inputs.items[u.carried + i],
                          oo_build_gather(b, oo_input(node, u.carried + i),
                                          oo_get_listed_int(node, "scan_input_axes", i),
                                          oo_build_int(b, at)));
        }
        take_turn(&u);
    }
    for (int i = u.carried; i < node->output_count; i++) {
        if (oo_get_listed_int(node, "scan_output_directions", i - u.carried))
            reverse(u.slices[i]);
        rewrite->results[i] = oo_build_stack(
            b, u.slices[i], oo_get_listed_int(node, "scan_output_axes", i - u.carried));
    }
    return true;
}

const oo_rule oo_rules_straight_line[] = {
    {"take_known_branch", "legalize", OO_OP_If, .rewrite = take_known_branch},
    {"select_from_branches", "legalize", OO_OP_If, .rewrite = select_from_branches},
    {"unroll_loop", "legalize", OO_OP_Loop, .rewrite = unroll_loop},
    {"unroll_scan", "legalize", OO_OP_Scan, .rewrite = unroll_scan},
    {0},
};
