#include "passes/adapters/branch_removal.h"

#include "ir/build/builder.h"
#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/traits.h"

typedef struct {
    oo_arena *arena;
    oo_values zeros;
    oo_map is_zero;
} removal;

static bool is_zero(const removal *r, const oo_value *value)
{
    return oo_map_get_pointer(&r->is_zero, value) != NULL;
}

static void add_zero(removal *r, oo_value *value)
{
    if (!is_zero(r, value))
        OO_PUSH(r->arena, &r->zeros, value);
    *oo_map_pointer_slot(&r->is_zero, value) = value;
}

static bool joins_zeros(const removal *r, const oo_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (!is_zero(r, oo_input(node, i)))
            return false;
    return true;
}

static bool gives_zero(const removal *r, const oo_node *node, int index)
{
    if (node->op == OO_OP_Concat || node->op == OO_OP_Add)
        return joins_zeros(r, node);
    if (node->op == OO_OP_Gemm)
        return index < 2 && !oo_input(node, 2);
    if (node->op == OO_OP_MatMul || node->op == OO_OP_Mul)
        return true;
    if (node->op == OO_OP_Pad) {
        double fill = 0;
        return index == 0 &&
               (!oo_has_operand(node, 2) || (oo_operand_number(node, 2, &fill) && fill == 0));
    }
    return index == 0 && node->output_count == 1 && oo_repeats_first_operand(oo_operator_of(node));
}

/* A weight stacked on a zero, for an input that was widened to match; else NULL. */
static oo_node *widened_reader(const removal *r, const oo_node *stack)
{
    const oo_value *stacked = oo_result(stack, 0);
    oo_node *reader = stacked->use_count == 1 ? stacked->uses->node : NULL;
    if (stack->op != OO_OP_Concat || stack->input_count != 2 || is_zero(r, oo_input(stack, 0)) ||
        !reader || !oo_operator_of(reader)->linear.use || oo_input(reader, 1) != stacked)
        return NULL;
    const oo_node *wide = oo_produced_by(oo_input(reader, 0), OO_OP_Concat);
    return wide && wide->input_count == 2 ? reader : NULL;
}

static bool is_addend(const oo_node *node, int index)
{
    return index > 0 && index == oo_operator_of(node)->linear.bias && oo_get_attr(node, "beta");
}

/* The node can do without that operand. */
static bool absorbs_zero(const removal *r, const oo_node *node, int index)
{
    return node->op == OO_OP_Add || node->op == OO_OP_Gemm || is_addend(node, index) ||
           widened_reader(r, node);
}

/* The sum had taken the name of its other term. */
static void bypass(oo_node *sum, oo_value *term)
{
    if (term->producer && term->use_count == 1 && !term->pinned &&
        oo_same_shape(term, oo_result(sum, 0))) {
        term->name = NULL;
        term->info = NULL;
    }
    oo_replace_node(sum, &term, 1);
}

static void set_operand(oo_node *node, int index, oo_value *value)
{
    oo_value *old = oo_input(node, index);
    oo_set_input(node, index, value);
    oo_node_trim(node);
    oo_prune_value(old);
}

/* Only `beta` times its addend is left of it. */
static void bypass_gemm(const removal *r, oo_node *gemm)
{
    oo_value *addend = oo_input(gemm, 2);
    float beta = oo_get_float(gemm, "beta", 1);
    oo_builder b = oo_builder_new(r->arena, gemm->graph, gemm);
    bypass(gemm,
           beta == 1 ? addend : OO_EMIT(&b, Mul, addend, oo_build_scalar_like(&b, beta, addend)));
    oo_builder_commit(&b);
}

static void drop_zero(const removal *r, oo_node *node)
{
    oo_node *reader = widened_reader(r, node);
    if (reader) {
        set_operand(reader, 0, oo_input(oo_input(reader, 0)->producer, 0));
        set_operand(reader, 1, oo_input(node, 0));
    } else if (node->op == OO_OP_Add) {
        bypass(node, oo_input(node, is_zero(r, oo_input(node, 0))));
    } else if (is_zero(r, oo_input(node, 2))) {
        set_operand(node, 2, NULL);
    } else {
        bypass_gemm(r, node);
    }
}

static int index_of(const oo_use *use)
{
    return (int)(use - use->node->inputs);
}

bool oo_remove_branches(oo_arena *arena, oo_adapters adapters)
{
    removal r = {.arena = arena, .is_zero = {.arena = arena}};
    for (int i = 0; i < adapters.count; i++)
        add_zero(&r, adapters.items[i].b);
    for (int i = 0; i < r.zeros.count; i++)
        OO_FOR_EACH_USE (use, r.zeros.items[i])
            if (use->node && oo_result(use->node, 0) && gives_zero(&r, use->node, index_of(use)))
                add_zero(&r, oo_result(use->node, 0));
    oo_nodes ends = {0};
    for (int i = 0; i < r.zeros.count; i++)
        OO_FOR_EACH_USE (use, r.zeros.items[i]) {
            if (!use->node || !oo_result(use->node, 0))
                return false;
            if (is_zero(&r, oo_result(use->node, 0)) || oo_role_of_use(use) == OO_OPERAND_UNREAD)
                continue;
            if (!absorbs_zero(&r, use->node, index_of(use)))
                return false;
            OO_PUSH(arena, &ends, use->node);
        }
    for (int i = 0; i < ends.count; i++)
        if (!ends.items[i]->removed)
            drop_zero(&r, ends.items[i]);
    return true;
}
