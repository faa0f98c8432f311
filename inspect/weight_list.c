#include "inspect/weight_list.h"

#include "base/json.h"
#include "passes/analysis/parameters.h"

typedef struct {
    oo_arena *arena;
    oo_weights weights;
    oo_map repeats; /* a name to how often it has occurred */
} collector;

static void collect(collector *found, const char *name, oo_weight weight)
{
    if (!weight.tensor)
        return;
    name = oo_json_spelling(found->arena, name ? name : "");
    void **slot = oo_map_name_slot(&found->repeats, name);
    if (!*slot)
        *slot = OO_NEW(found->arena, int);
    int *seen = *slot;
    weight.name = ++*seen > 1 ? oo_format(found->arena, "%s (%d)", name, *seen) : name;
    OO_PUSH(found->arena, &found->weights, weight);
}

static void collect_sparse(collector *found, const char *name, const oo_sparse *sparse)
{
    collect(found, name, (oo_weight){.tensor = sparse->values});
    collect(found, oo_format(found->arena, "%s (indices)", name ? name : ""),
            (oo_weight){.tensor = sparse->indices});
}

static void collect_attr(collector *found, oo_node *node, const oo_attr *attr)
{
    const oo_value *result = oo_result(node, 0);
    const char *name = result ? result->name : node->op_type;
    if (attr->reference)
        return;
    if (attr->kind == OO_ATTR_TENSOR)
        collect(found, name, (oo_weight){.tensor = attr->tensor, .node = node, .attr = attr->name});
    if (attr->kind == OO_ATTR_SPARSE && attr->sparse)
        collect_sparse(found, name, attr->sparse);
    for (int i = 0; attr->kind == OO_ATTR_TENSORS && i < attr->count; i++)
        collect(found, name, (oo_weight){.tensor = attr->tensors[i]});
    for (int i = 0; attr->kind == OO_ATTR_SPARSES && i < attr->count; i++)
        collect_sparse(found, name, attr->sparses[i]);
}

static void collect_graph(oo_graph *graph, void *found)
{
    OO_FOR_EACH_INITIALIZER (value, graph) {
        collect(found, value->name,
                (oo_weight){.tensor = value->initializer, .initializer = value});
        if (value->sparse_initializer)
            collect_sparse(found, value->name, value->sparse_initializer);
    }
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->attr_count; i++)
            collect_attr(found, node, &node->attrs[i]);
}

oo_weights oo_list_weights(oo_arena *arena, oo_model *model)
{
    collector found = {.arena = arena, .repeats = {.arena = arena}};
    oo_visit_model(model, collect_graph, &found);
    return found.weights;
}

oo_weights oo_weights_of_file(oo_arena *arena, oo_named_tensors tensors)
{
    oo_weights weights = {0};
    for (int i = 0; i < tensors.count; i++)
        OO_PUSH(arena, &weights,
                (oo_weight){.name = tensors.items[i].name, .tensor = tensors.items[i].tensor});
    return weights;
}

static void add_to(oo_weight_total *total, int64_t elements, uint64_t bytes)
{
    total->tensors++;
    if (__builtin_add_overflow(total->elements, elements, &total->elements))
        total->elements = INT64_MAX;
    if (__builtin_add_overflow(total->bytes, bytes, &total->bytes))
        total->bytes = UINT64_MAX;
}

static void add_input(oo_arena *arena, oo_weight_total *total, const oo_value *value)
{
    const oo_type *type = value->input->type;
    int64_t count = 0;
    bool known = type && type->rank != OO_UNRANKED;
    int64_t *dims = OO_NEW_ARRAY(arena, int64_t, known ? type->rank : 0);
    for (int axis = 0; known && axis < type->rank; axis++)
        known = oo_dim_is_constant(type->dims[axis], &dims[axis]);
    if (known && oo_element_count((oo_ints){dims, type->rank}, &count))
        add_to(total, count, oo_payload_size(type->dtype, count));
    else
        add_to(total, 0, 0);
}

static oo_weight_totals those_present(oo_arena *arena, const oo_weight_total *totals, int count)
{
    oo_weight_totals present = {0};
    for (int i = 0; i < count; i++)
        if (totals[i].label && totals[i].tensors)
            OO_PUSH(arena, &present, totals[i]);
    return present;
}

oo_weight_totals oo_totals_by_role(oo_arena *arena, oo_model *model)
{
    oo_weight_total totals[OO_ROLE_PARAMETER_MUTATION + 1] = {
        [OO_ROLE_PARAMETER].label = "parameters",
        [OO_ROLE_BUFFER].label = "buffers",
        [OO_ROLE_CONSTANT].label = "constants",
        [OO_ROLE_OPTIMIZER_STATE].label = "optimizer_state",
    };
    oo_weight_survey survey = oo_survey_weights(arena, model);
    for (int i = 0; i < model->graph->inputs.count; i++) {
        const oo_value *input = model->graph->inputs.items[i];
        if (!input->initializer)
            add_input(arena, &totals[oo_role_of_weight(&survey, input)], input);
    }
    for (int i = 0; i < survey.stored.count; i++) {
        const oo_value *value = survey.stored.items[i];
        oo_role role = oo_role_of_weight(&survey, value);
        const oo_tensor *tensor = oo_stored_tensor(value);
        if (role || (!value->producer && !value->graph->owner))
            add_to(&totals[role ? role : OO_ROLE_CONSTANT], tensor->count, tensor->size);
    }
    return those_present(arena, totals, OO_COUNT(totals));
}

oo_weight_totals oo_totals_by_dtype(oo_arena *arena, oo_weights weights)
{
    oo_weight_total totals[OO_DTYPE_COUNT] = {0};
    for (int i = 0; i < weights.count; i++) {
        const oo_tensor *tensor = weights.items[i].tensor;
        const char *name = oo_dtype_name(tensor->dtype);
        oo_weight_total *total = &totals[name ? tensor->dtype : OO_UNDEFINED];
        total->label = name ? name : "unknown";
        add_to(total, tensor->count, tensor->size);
    }
    return those_present(arena, totals, OO_COUNT(totals));
}
