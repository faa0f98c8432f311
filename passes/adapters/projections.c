#include "passes/adapters/projections.h"

#include "ir/graph/edit.h"
#include "ir/graph/operand.h"
#include "ir/graph/weight_marks.h"

enum {
    MOST_STEPS = 256, /* of the computation that unpacks a weight */
};

/* What a matrix is made of. */

static bool is_stored(const oo_value *value)
{
    if (value->producer)
        return value->producer->op == OO_OP_Constant;
    if (value->initializer)
        return !(value->graph->owner && value->input);
    oo_role role = value->input ? value->input->role : OO_ROLE_NONE;
    return role == OO_ROLE_PARAMETER || role == OO_ROLE_CONSTANT || role == OO_ROLE_BUFFER;
}

typedef struct {
    int steps;
    oo_value *largest;
    bool has_adapter;
} tracing;

static bool trace(tracing *t, oo_value *value)
{
    if (is_stored(value)) {
        t->has_adapter |= oo_value_note(value, OO_ADAPTER_KEY) != NULL;
        if (oo_dtype_of(value) != OO_INT64 && oo_dtype_of(value) != OO_BOOL &&
            oo_static_count(value) > oo_static_count(t->largest))
            t->largest = value;
        return true;
    }
    const oo_node *node = value->producer;
    if (!node || node->has_subgraphs || ++t->steps > MOST_STEPS || oo_node_is_random(node))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (oo_input(node, i) && !oo_ignores_elements(node, i) && !trace(t, oo_input(node, i)))
            return false;
    return true;
}

bool oo_is_made_of_weights(oo_value *value)
{
    return trace(&(tracing){0}, value);
}

static bool find_weight(oo_projection *p, int operand)
{
    tracing t = {0};
    p->operand = operand;
    p->matrix = oo_input(p->node, operand);
    if (!p->matrix || !trace(&t, p->matrix) || t.has_adapter ||
        (oo_rank(p->matrix) == 1 && !oo_operator_of(p->node)->linear.is_packed))
        return false;
    p->weight = t.largest;
    return p->weight != NULL;
}

static void look_through_copies(oo_projection *p)
{
    for (const oo_node *node; (node = p->matrix->producer);) {
        oo_value *source = oo_input(node, 0);
        if (node->op == OO_OP_Transpose)
            p->outputs_are_rows ^= !oo_ints_equal(oo_get_ints(node, "perm"), OO_INTS(0, 1));
        else if (node->op != OO_OP_Identity && !(oo_has_trait(node, OO_CONVERTS) &&
                                                 oo_dtype_is_differentiable(oo_dtype_of(source))))
            break;
        p->matrix = source;
    }
}

/* Its sizes. */

static void measure_packed(oo_projection *p)
{
    int64_t per_element = oo_dtype_of(p->matrix) == OO_UINT8 ? 2 : 1;
    int64_t columns = oo_get_int(p->node, "K", oo_static_dim(p->matrix, 1) * per_element);
    int64_t rows = oo_get_int(p->node, "N", oo_static_dim(p->matrix, 0));
    p->outputs_are_rows = oo_get_int(p->node, "transB", 1) != 0;
    p->in = p->outputs_are_rows ? columns : rows;
    p->out = p->outputs_are_rows ? rows : columns;
    int64_t count = 0;
    if (__builtin_mul_overflow(rows, columns, &count) || count / 8 > oo_static_count(p->matrix))
        p->obstacle = "its weight is too small for its sizes";
}

static void measure(oo_projection *p)
{
    bool is_left = p->operand == 0;
    p->outputs_are_rows = is_left != (oo_get_int(p->node, is_left ? "transA" : "transB", 0) != 0);
    p->in = oo_static_dim(p->matrix, p->outputs_are_rows ? 1 : 0);
    p->out = oo_static_dim(p->matrix, p->outputs_are_rows ? 0 : 1);
    if (oo_rank(p->matrix) != 2)
        p->obstacle = "its weight is not known to be one matrix";
    else
        look_through_copies(p);
}

/* Its result. */

oo_node *oo_sole_reader(const oo_value *value)
{
    oo_node *reader = NULL;
    OO_FOR_EACH_USE (use, value) {
        if (use->node && oo_role_of_use(use) == OO_OPERAND_UNREAD)
            continue;
        if (!use->node || reader)
            return NULL;
        reader = use->node;
    }
    return reader && reader->graph == value->graph ? reader : NULL;
}

static oo_value *other_operand(const oo_node *node, const oo_value *value)
{
    return oo_input(node, oo_input(node, 0) == value);
}

typedef struct {
    const oo_value *input_scale;
    bool has_input_scale, has_weight_scale;
} scaling;

static bool take_factor(scaling *s, oo_value *factor, int depth)
{
    const oo_node *product = oo_produced_by(factor, OO_OP_Mul);
    if (factor == s->input_scale && !s->has_input_scale)
        return s->has_input_scale = true;
    if (product && depth)
        return take_factor(s, oo_input(product, 0), depth - 1) &&
               take_factor(s, oo_input(product, 1), depth - 1);
    if (!oo_is_made_of_weights(factor))
        return false;
    /* Two stored scales may have been folded into one. */
    s->has_input_scale |= s->input_scale && !s->input_scale->producer;
    return s->has_weight_scale = true;
}

/* Where the sums of a MatMulInteger have been multiplied by both scales; or NULL. */
static oo_value *scaled_sums(const oo_node *node)
{
    const oo_node *quantizer = oo_input(node, 0)->producer;
    scaling s = {0};
    if (oo_produced_by(oo_input(node, 0), OO_OP_DynamicQuantizeLinear))
        s.input_scale = oo_result(quantizer, 1);
    else if (oo_produced_by(oo_input(node, 0), OO_OP_QuantizeLinear))
        s.input_scale = oo_input(quantizer, 1);
    const oo_node *reader = oo_sole_reader(oo_result(node, 0));
    if (reader && reader->op == OO_OP_Add)
        reader = oo_sole_reader(oo_result(reader, 0));
    if (!s.input_scale || !reader || reader->op != OO_OP_Cast)
        return NULL;
    oo_value *value = oo_result(reader, 0);
    while (!s.has_input_scale || !s.has_weight_scale) {
        reader = oo_sole_reader(value);
        if (!reader || reader->op != OO_OP_Mul || !take_factor(&s, other_operand(reader, value), 2))
            return NULL;
        value = oo_result(reader, 0);
    }
    /* A quantiser of scale 1 shows that the factors have divided by the next layer's scale. */
    reader = oo_sole_reader(value);
    double scale = 0;
    if (reader && reader->op == OO_OP_QuantizeLinear &&
        oo_constant_number(oo_input(reader, 1), &scale) && scale == 1)
        return NULL;
    return value;
}

/* Runtimes fuse a product with its bias, so nothing should come between them. */
static void pass_bias(oo_projection *p)
{
    const oo_node *sum = p->bias ? NULL : oo_sole_reader(p->result);
    oo_value *bias = sum && sum->op == OO_OP_Add ? other_operand(sum, p->result) : NULL;
    if (bias && oo_rank(bias) == 1 && oo_is_made_of_weights(bias)) {
        p->bias = bias;
        p->result = oo_result(sum, 0);
    }
}

static void find_result(oo_projection *p, const oo_linear_layer *form)
{
    const oo_node *node = p->node;
    p->bias = form->bias ? oo_input(node, form->bias) : NULL;
    if (form->use == OO_RETURNS_SUMS) {
        p->result = p->operand ? scaled_sums(node) : NULL;
        if (!p->result)
            p->obstacle = "the scales of its input and its result cannot be told";
    } else if (form->use == OO_RETURNS_PRODUCT &&
               !(form->output_scale && oo_input(node, form->output_scale))) {
        p->result = oo_result(node, 0);
    }
    if (p->result)
        pass_bias(p);
}

static const char *obstacle_of(oo_arena *arena, const oo_projection *p, const oo_linear_layer *form)
{
    const oo_node *node = p->node;
    const oo_value *input = oo_input(node, p->operand == 0);
    if (!node->op && oo_runtime_mismatch(arena, node))
        return oo_runtime_mismatch(arena, node);
    if (p->in < 1 || p->out < 1)
        return "its weight is empty, or of unknown sizes";
    if (oo_get_int(node, "transBatchA", 0) || oo_get_int(node, "transBatchB", 0))
        return "it moves the axes of the batch";
    if (oo_get_int(node, p->operand ? "transA" : "transB", 0) && oo_rank(input) < 2)
        return "it transposes an input that is not known to be a matrix";
    if (form->use == OO_ACTIVATES_PRODUCT && oo_get_float(node, "beta", 1) == 0)
        return "its beta is 0";
    if (form->input_scale && oo_static_count(oo_input(node, form->input_scale)) != 1 &&
        !oo_produced_by(input, OO_OP_DynamicQuantizeLinear))
        return "its input is not known to have one scale";
    if (form->use == OO_RETURNS_PRODUCT && !form->input_scale &&
        oo_dtype_is_integer(oo_dtype_of(input)))
        return "it computes in integers";
    return NULL;
}

bool oo_as_projection(oo_arena *arena, oo_node *node, oo_projection *found)
{
    const oo_linear_layer *form = &oo_operator_of(node)->linear;
    oo_projection p = {.node = node, .factor = oo_get_float(node, "alpha", 1)};
    if (!form->use || !oo_input(node, 0) || !oo_input(node, form->weight) || !oo_result(node, 0))
        return false;
    bool may_be_left =
        form->use == OO_RETURNS_PRODUCT && oo_role_of_operand(node, 0) == OO_OPERAND_WEIGHT;
    if (!find_weight(&p, form->weight) && !(may_be_left && find_weight(&p, 0)))
        return false;
    if (form->is_packed)
        measure_packed(&p);
    else
        measure(&p);
    find_result(&p, form);
    if (!p.obstacle)
        p.obstacle = obstacle_of(arena, &p, form);
    *found = p;
    return true;
}

static void collect(oo_arena *arena, const oo_graph *graph, oo_projections *found)
{
    OO_FOR_EACH_NODE (node, graph) {
        oo_projection projection;
        if (oo_as_projection(arena, node, &projection))
            OO_PUSH(arena, found, projection);
        OO_FOR_EACH_SUBGRAPH (subgraph, node)
            collect(arena, subgraph, found);
    }
}

oo_projections oo_find_projections(oo_arena *arena, oo_model *model)
{
    oo_projections found = {0};
    collect(arena, model->graph, &found);
    return found;
}

int oo_count_readers(oo_arena *arena, oo_value *weight)
{
    int count = 0;
    oo_values copies = {0};
    OO_PUSH(arena, &copies, weight);
    for (int i = 0; i < copies.count; i++)
        OO_FOR_EACH_USE (use, copies.items[i]) {
            const oo_node *node = use->node;
            if (node && oo_role_of_use(use) == OO_OPERAND_UNREAD)
                continue;
            if (node && (node->op == OO_OP_Transpose || node->op == OO_OP_Identity ||
                         oo_has_trait(node, OO_CONVERTS)))
                OO_PUSH(arena, &copies, oo_result(node, 0));
            else
                count++;
        }
    return count;
}
