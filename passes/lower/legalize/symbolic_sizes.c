/* For a runtime that computes with sizes as symbols, which have an element type of their own. It
 * needs a name for each, holds a model to the formulas that it declares, and cannot mix them with
 * data. */
#include "ir/build/builder.h"
#include "ir/graph/edit.h"
#include "ir/graph/size_formulas.h"
#include "ir/graph/traits.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/sizes.h"
#include "passes/lower/legalize/legalizer.h"

#include <ctype.h>

static bool has_dims(const oo_type *type)
{
    return type && type->kind == OO_TYPE_TENSOR && type->rank > 0;
}

static const oo_dim **dims_copy(oo_arena *arena, const oo_type *type)
{
    return oo_memdup(arena, type->dims, type->rank * sizeof(const oo_dim *));
}

/* A name that cannot be taken for a formula. */
static const oo_dim *plainly_named(oo_run *run, const oo_value *input, int axis)
{
    const char *own = oo_dim_text(run->ctx, input->input->type->dims[axis]);
    const char *text = own ? own : oo_format(run->scratch, "%s_%d", input->name, axis);
    char *name = oo_format(run->ctx->arena, "%s%s", isalpha((unsigned char)*text) ? "" : "n", text);
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '.')
            *c = '_';
    return oo_dim_symbol(run->ctx, name);
}

static bool name_sizes(oo_run *run, const oo_value *input)
{
    const oo_type *type = input->input->type;
    if (!has_dims(type) || input->initializer)
        return false;
    const oo_dim **dims = dims_copy(run->scratch, type);
    bool changed = false;
    for (int axis = 0; axis < type->rank; axis++) {
        if (!oo_dim_is_constant(dims[axis], NULL))
            dims[axis] = plainly_named(run, input, axis);
        changed |= dims[axis] != type->dims[axis];
    }
    if (changed) {
        input->input->type = oo_tensor_type(run->ctx, type->dtype, type->rank, dims);
        run->model->edits++;
    }
    return changed;
}

static void forget_formulas(oo_run *run, oo_info *info)
{
    if (!info || !has_dims(info->type))
        return;
    const oo_type *type = info->type;
    const oo_dim **dims = dims_copy(run->scratch, type);
    for (int axis = 0; axis < type->rank; axis++) {
        if (!dims[axis] || oo_dim_is_constant(dims[axis], NULL))
            continue;
        dims[axis] = NULL;
        info->type = oo_tensor_type(run->ctx, type->dtype, type->rank, dims);
        run->model->edits++;
    }
}

static void forget_inner_formulas(oo_graph *graph, void *run)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        oo_value *input = graph->inputs.items[i];
        if (graph->owner)
            forget_formulas(run, input->input);
        if (input->info)
            input->info->type = input->input->type;
    }
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                forget_formulas(run, node->outputs[i]->info);
}

static bool is_symbolic(const oo_value *value)
{
    return oo_dtype_of(value) == OO_INT64 && !oo_stored_constant(value) &&
           oo_is_size_formula(value);
}

/* CastLike gives the type that its second operand has in the runtime. */
static void make_plain(oo_run *run, oo_use *use, oo_graph *graph)
{
    oo_value *size = use->value;
    oo_builder b = oo_builder_new(run->scratch, graph, use->node);
    oo_value *plain =
        oo_build_node(&b, OO_OP_CastLike, OO_NO_ATTRS, OO_OPERANDS(size, oo_build_int(&b, 0)), 1)
            ->outputs[0];
    if (!use->node) {
        plain->name = size->name;
        size->name = NULL;
    }
    oo_redirect_use(use, plain);
    oo_builder_commit(&b);
}

static bool hands_type_on(const oo_node *node, int index)
{
    return oo_dtype_of(oo_result(node, 0)) == OO_INT64 && node->op != OO_OP_CastLike &&
           (oo_has_trait(node, OO_ELEMENTWISE) ||
            oo_role_of_operand(node, index) == OO_OPERAND_MOVED);
}

static void keep_symbols_from_data(oo_graph *graph, void *run)
{
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (hands_type_on(node, i) && is_symbolic(oo_input(node, i)) &&
                !oo_is_size_formula(node->outputs[0]))
                make_plain(run, &node->inputs[i], graph);
    for (int i = 0; !graph->owner && i < graph->outputs.count; i++)
        if (is_symbolic(graph->outputs.items[i]->use.value))
            make_plain(run, &graph->outputs.items[i]->use, graph);
}

static bool is_hidden(const oo_value *range)
{
    OO_FOR_EACH_USE (use, range)
        if (use->node && use->node->op != OO_OP_Abs)
            return false;
    return true;
}

static bool counts_up(const oo_node *range)
{
    double start = 0, delta = 0;
    return oo_constant_number(oo_input(range, 0), &start) && start >= 0 &&
           oo_constant_number(oo_input(range, 2), &delta) && delta > 0;
}

/* The runtime would go on to treat each element as a formula of its place, but stops at Abs. */
static void hide_ranges(oo_graph *graph, void *user)
{
    const oo_run *run = user;
    OO_FOR_EACH_NODE (node, graph) {
        oo_value *range = oo_result(node, 0);
        if (node->op != OO_OP_Range || oo_static_count(range) >= 0 || !counts_up(node) ||
            is_hidden(range))
            continue;
        oo_builder b = oo_builder_new(run->scratch, graph, node->next);
        oo_node *copy = oo_build_node(&b, OO_OP_Abs, OO_NO_ATTRS, OO_OPERANDS(range), 1);
        OO_FOR_EACH_USE (use, range)
            if (use->node && use->node != copy)
                oo_redirect_use(use, copy->outputs[0]);
        oo_builder_commit(&b);
    }
}

void oo_suit_symbolic_sizes(oo_run *run)
{
    oo_graph *graph = run->model->graph;
    oo_visit_graphs(graph, keep_symbols_from_data, run);
    oo_visit_graphs(graph, hide_ranges, run);
    bool renamed = false;
    for (int i = 0; i < graph->inputs.count; i++)
        renamed |= name_sizes(run, graph->inputs.items[i]);
    oo_visit_graphs(graph, forget_inner_formulas, run);
    if (renamed)
        oo_infer_sizes_anew(run->model);
}
