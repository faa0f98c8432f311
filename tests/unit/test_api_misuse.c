/* Each misuse of the graph API must give its own error, and leave a model that cannot be saved. */
#include "tests/unit/api_examples.h"
#include "tests/unit/support.h"

static onnxopt_node *valid_if(const example *e)
{
    onnxopt_graph *yes = example_branch(e->b, "Neg", e->x);
    return example_if(e, yes, example_branch(e->b, "Abs", e->x));
}

static void build_with(const example *e, onnxopt_attribute attribute)
{
    onnxopt_build_node(e->b, "com.acme.Op", NULL, 0, &attribute, 1, 1);
}

static void one_subgraph_twice(const example *e)
{
    onnxopt_graph *branch = example_branch(e->b, "Neg", e->x);
    example_if(e, branch, branch);
}

static void a_taken_subgraph(const example *e)
{
    onnxopt_graph *taken = onnxopt_node_subgraph(valid_if(e), 0);
    example_if(e, taken, example_branch(e->b, "Abs", e->x));
}

static void the_main_graph_as_a_branch(const example *e)
{
    example_if(e, e->graph, example_branch(e->b, "Abs", e->x));
}

static void a_subgraph_inside_itself(const example *e)
{
    onnxopt_graph *graph = onnxopt_build_subgraph(e->b, "g");
    onnxopt_build_node(onnxopt_build_at_end(graph), "com.acme.Op", NULL, 0,
                       &ATTRIBUTE("g", GRAPH, .graph = graph), 1, 1);
}

static void a_subgraph_displaced_by_its_namesake(const example *e)
{
    const onnxopt_attribute twice[] = {
        ATTRIBUTE("g", GRAPH, .graph = example_branch(e->b, "Neg", e->x)),
        ATTRIBUTE("g", INT, .i = 1)};
    onnxopt_build_node(e->b, "com.acme.Op", NULL, 0, twice, 2, 1);
}

static void a_branch_without_outputs(const example *e)
{
    onnxopt_graph *empty = onnxopt_build_subgraph(e->b, "empty");
    example_if(e, empty, example_branch(e->b, "Abs", e->x));
}

static void branches_of_two_types(const example *e)
{
    onnxopt_graph *yes = example_branch(e->b, "Not", e->c);
    example_if(e, yes, example_branch(e->b, "Abs", e->x));
}

static void a_branch_that_changes_its_type_later(const example *e)
{
    onnxopt_graph *yes = example_branch(e->b, "Identity", e->x);
    example_if(e, yes, example_branch(e->b, "Abs", e->x));
    onnxopt_set_input(onnxopt_first_node(yes), 0, e->c);
}

static void a_call_with_another_type(const example *e)
{
    onnxopt_build_call(e->b, example_function(e), &e->c, 1, NULL, 0);
}

static void a_loop_over_another_type(const example *e)
{
    onnxopt_attribute body = ATTRIBUTE("body", GRAPH, .graph = example_loop_body(e));
    onnxopt_build_node(e->b, "Loop", VALUES(NULL, e->c, e->c), &body, 1, 1);
}

static void a_loop_without_its_state(const example *e)
{
    onnxopt_attribute body = ATTRIBUTE("body", GRAPH, .graph = example_loop_body(e));
    onnxopt_build_node(e->b, "Loop", VALUES(NULL, e->c), &body, 1, 1);
}

static void a_scan_of_too_many_inputs(const example *e)
{
    onnxopt_graph *body = example_branch(e->b, "Neg", e->x);
    onnxopt_graph_add_input(body, NULL, NULL);
    const onnxopt_attribute both[] = {ATTRIBUTE("body", GRAPH, .graph = body),
                                      ATTRIBUTE("num_scan_inputs", INT, .i = 2)};
    onnxopt_build_node(e->b, "Scan", &e->x, 1, both, 2, 1);
}

static void an_input_for_a_taken_subgraph(const example *e)
{
    onnxopt_graph_add_input(onnxopt_node_subgraph(valid_if(e), 0), NULL, NULL);
}

static void an_inner_value_outside(const example *e)
{
    onnxopt_graph *branch = example_branch(e->b, "Neg", e->x);
    onnxopt_graph_add_output(e->graph, onnxopt_graph_output(branch, 0), "z", NULL);
}

static void a_copy_that_loses_its_captures(const example *e)
{
    onnxopt_graph *outer = example_branch(e->b, "Neg", e->x);
    onnxopt_graph *inner =
        example_branch(onnxopt_build_at_end(outer), "Abs", onnxopt_graph_output(outer, 0));
    onnxopt_build_subgraph_copy(e->b, inner);
}

static void a_copy_of_the_main_graph(const example *e)
{
    onnxopt_build_subgraph_copy(e->b, e->graph);
}

static void endless_nesting(const example *e)
{
    onnxopt_builder *b = e->b;
    while (b)
        b = onnxopt_build_at_end(onnxopt_build_subgraph(b, "deeper"));
}

static void a_branch_removed(const example *e)
{
    onnxopt_remove_attribute(valid_if(e), "then_branch");
}

static void a_constant_without_a_value(const example *e)
{
    onnxopt_build(e->b, "Constant", NULL, 0);
}

static void a_fill_of_several_numbers(const example *e)
{
    onnxopt_value *shape = onnxopt_build(e->b, "Shape", &e->x, 1);
    onnxopt_attribute value = ATTRIBUTE("value", TENSOR, .tensor = onnxopt_value_tensor(e->w));
    onnxopt_build_node(e->b, "ConstantOfShape", &shape, 1, &value, 1, 1);
}

static void a_graph_for_a_tensor(const example *e)
{
    build_with(e, ATTRIBUTE("value", TENSOR, .graph = e->graph));
}

static void a_list_without_items(const example *e)
{
    build_with(e, ATTRIBUTE("names", STRINGS, .count = 1));
}

static void a_kind_that_is_none(const example *e)
{
    build_with(e, (onnxopt_attribute){"a", 15, .count = 0});
}

static void a_tensor_of_the_wrong_size(const example *e)
{
    onnxopt_build_tensor(e->b, onnxopt_tensor_new(e->context, FLOAT, NULL, 0, "", 1));
}

static void sparse_indices_out_of_order(const example *e)
{
    const onnxopt_tensor *indices =
        onnxopt_tensor_new(e->context, INT64, (int64_t[]){3}, 1, (int64_t[]){0, 2, 1}, 24);
    const onnxopt_sparse *sparse =
        onnxopt_sparse_new(e->context, onnxopt_value_tensor(e->w), indices, (int64_t[]){4}, 1);
    assert_contains(onnxopt_error(e->context)->message, "must ascend");
    build_with(e, ATTRIBUTE("a", SPARSE, .sparse = sparse));
}

static void a_tensor_of_another_context(const example *e)
{
    example other = example_in(onnxopt_context_new());
    onnxopt_build_tensor(e->b, onnxopt_value_tensor(other.w));
    onnxopt_context_free(other.context);
}

static void a_dimension_of_another_context(const example *e)
{
    onnxopt_context *other = onnxopt_context_new();
    onnxopt_build_dim(e->b, onnxopt_dim_symbol(other, "N"));
    onnxopt_context_free(other);
}

static void a_reference_outside_a_function(const example *e)
{
    build_with(e, ATTRIBUTE("a", REFERENCE, .s = "slope", .i = ONNXOPT_ATTRIBUTE_FLOAT));
}

static void a_reference_of_another_kind(const example *e)
{
    onnxopt_node *leak = onnxopt_first_node(onnxopt_function_body(example_function(e)));
    onnxopt_set_attribute(leak,
                          &ATTRIBUTE("alpha", REFERENCE, .s = "slope", .i = ONNXOPT_ATTRIBUTE_INT));
}

static void a_call_with_a_strange_attribute(const example *e)
{
    onnxopt_build_call(e->b, example_function(e), &e->x, 1, &ATTRIBUTE("slop", FLOAT, .f = 1), 1);
}

static void a_call_with_another_kind(const example *e)
{
    onnxopt_build_call(e->b, example_function(e), &e->x, 1, &ATTRIBUTE("slope", INT, .i = 1), 1);
}

static void a_call_without_its_input(const example *e)
{
    onnxopt_build_call(e->b, example_function(e), NULL, 0, NULL, 0);
}

static void a_call_of_an_inlined_function(const example *e)
{
    onnxopt_function *function = example_function(e);
    onnxopt_run(e->model, "inline");
    onnxopt_build_call(e->b, function, &e->x, 1, NULL, 0);
}

static void an_input_that_earlier_calls_lack(const example *e)
{
    onnxopt_function *function = example_function(e);
    onnxopt_build_call(e->b, function, &e->x, 1, NULL, 0);
    onnxopt_graph *body = onnxopt_function_body(function);
    onnxopt_set_input(onnxopt_first_node(body), 0, onnxopt_graph_add_input(body, NULL, NULL));
}

static void a_function_that_calls_itself(const example *e)
{
    onnxopt_function *function = example_function(e);
    onnxopt_graph *body = onnxopt_function_body(function);
    onnxopt_build_call(onnxopt_build_at_end(body), function, VALUES(onnxopt_graph_input(body, 0)),
                       NULL, 0);
    onnxopt_build_call(e->b, function, &e->x, 1, NULL, 0);
}

static void a_function_that_captures(const example *e)
{
    onnxopt_build(onnxopt_build_at_end(onnxopt_function_body(example_function(e))), "Neg", &e->x,
                  1);
}

static void a_function_twice(const example *e)
{
    example_function(e);
    example_function(e);
}

static void a_function_of_the_standard(const example *e)
{
    onnxopt_add_function(e->model, "", "Relu");
}

static void an_initializer_in_a_function(const example *e)
{
    onnxopt_graph_add_initializer(onnxopt_function_body(example_function(e)), "k",
                                  onnxopt_value_tensor(e->w));
}

static void an_input_named_as_a_weight(const example *e)
{
    onnxopt_graph_add_input(e->graph, "w", onnxopt_value_type(e->x));
}

static void an_input_without_a_rank(const example *e)
{
    onnxopt_graph_add_input(e->graph, "z", onnxopt_tensor_type(e->context, FLOAT, NULL, -1));
}

static void an_output_of_no_known_type(const example *e)
{
    onnxopt_graph_add_output(e->graph, onnxopt_build(e->b, "com.acme.Op", &e->x, 1), "z", NULL);
}

static void an_output_declared_wrongly(const example *e)
{
    onnxopt_graph_add_output(e->graph, e->x, "z", onnxopt_value_type(e->c));
}

static void a_weight_of_another_shape(const example *e)
{
    onnxopt_set_initializer(e->w, example_floats(e, (float[]){1}, 1));
}

static void a_tensor_for_a_result(const example *e)
{
    onnxopt_set_initializer(e->y, onnxopt_value_tensor(e->w));
}

static void a_size_that_nothing_has(const example *e)
{
    onnxopt_build_dim(e->b, onnxopt_dim_symbol(e->context, "M"));
}

static void a_name_of_two_sizes(const example *e)
{
    onnxopt_graph_add_input(e->graph, "z", onnxopt_value_type(e->x));
    onnxopt_build_dim(e->b, onnxopt_dim_symbol(e->context, "N"));
}

static void an_unknown_size(const example *e)
{
    onnxopt_build_shape(e->b, (const onnxopt_dim *[]){NULL}, 1);
}

static const struct {
    void (*commit)(const example *e);
    const char *words;
} misuses[] = {
    {one_subgraph_twice, "no node has taken"},
    {a_taken_subgraph, "no node has taken"},
    {the_main_graph_as_a_branch, "no node has taken"},
    {a_subgraph_inside_itself, "no node has taken"},
    {a_subgraph_displaced_by_its_namesake, "given twice"},
    {a_branch_without_outputs, "needs 0 and 1"},
    {branches_of_two_types, "does not go with"},
    {a_branch_that_changes_its_type_later, "does not go with"},
    {a_call_with_another_type, "LeakyRelu in its function cannot take"},
    {a_loop_over_another_type, "does not go with"},
    {a_loop_without_its_state, "needs 2 and 2"},
    {a_scan_of_too_many_inputs, "num_scan_inputs"},
    {an_input_for_a_taken_subgraph, "extend a copy"},
    {an_inner_value_outside, "cannot see"},
    {a_copy_that_loses_its_captures, "cannot see"},
    {a_copy_of_the_main_graph, "only a subgraph"},
    {endless_nesting, "limit of 64"},
    {a_branch_removed, "is required"},
    {a_constant_without_a_value, "exactly one attribute"},
    {a_fill_of_several_numbers, "shape [1]"},
    {a_graph_for_a_tensor, "a tensor is missing"},
    {a_list_without_items, "no value of its kind"},
    {a_kind_that_is_none, "no kind"},
    {a_tensor_of_the_wrong_size, "a tensor is missing"},
    {sparse_indices_out_of_order, "a sparse tensor is missing"},
    {a_tensor_of_another_context, "another context"},
    {a_dimension_of_another_context, "another context"},
    {a_reference_outside_a_function, "no attribute of a function"},
    {a_reference_of_another_kind, "must refer to float"},
    {a_call_with_a_strange_attribute, "takes no attribute"},
    {a_call_with_another_kind, "as float"},
    {a_call_without_its_input, "needs input 0"},
    {a_call_of_an_inlined_function, "no longer part"},
    {an_input_that_earlier_calls_lack, "needs input 1"},
    {a_function_that_calls_itself, "recursive"},
    {a_function_that_captures, "cannot see"},
    {a_function_twice, "defined twice"},
    {a_function_of_the_standard, "outside the standard"},
    {an_initializer_in_a_function, "no initializers"},
    {an_input_named_as_a_weight, "name \"w\" already"},
    {an_input_without_a_rank, "type with a rank"},
    {an_output_of_no_known_type, "type with a rank"},
    {an_output_declared_wrongly, "cannot be declared"},
    {a_weight_of_another_shape, "cannot hold"},
    {a_tensor_for_a_result, "only an initializer"},
    {a_size_that_nothing_has, "has the size \"M\""},
    {a_name_of_two_sizes, "may differ"},
    {an_unknown_size, "unknown dimension"},
};

START_TEST(a_misuse_is_refused)
{
    example e = example_in(onnxopt_context_new());
    misuses[_i].commit(&e);
    ck_assert_ptr_null(onnxopt_save_memory(e.model, NULL));
    assert_contains(onnxopt_error(e.context)->message, misuses[_i].words);
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(null_handles_are_accepted)
{
    example none = example_in(NULL);
    ck_assert(!example_of_each_kind(&none) && !example_function(&none) &&
              !example_loop_body(&none));
    ck_assert(!onnxopt_build_call(NULL, NULL, NULL, 0, NULL, 0) && !onnxopt_builder_graph(NULL));
    ck_assert(!onnxopt_build_dim(NULL, NULL) && !onnxopt_build_shape(NULL, NULL, 0));
    ck_assert(!onnxopt_build_tensor(NULL, NULL) && !onnxopt_build_subgraph_copy(NULL, NULL));
    ck_assert(!onnxopt_graph_add_initializer(NULL, NULL, NULL) && !onnxopt_next_initializer(NULL));
    ck_assert(!onnxopt_node_any_attribute(NULL, NULL, NULL) &&
              !onnxopt_node_attribute_at(NULL, 0, NULL));
    ck_assert(!onnxopt_node_callee(NULL) && !onnxopt_node_captures(NULL, NULL, 0) &&
              !onnxopt_node_graph(NULL));
    ck_assert(!onnxopt_model_function(NULL, 0) && !onnxopt_function_attribute_at(NULL, 0, NULL));
    ck_assert(!onnxopt_graph_function(NULL) && !onnxopt_graph_owner(NULL) &&
              !*onnxopt_graph_name(NULL));
    ck_assert(!*onnxopt_function_domain(NULL) && !*onnxopt_function_name(NULL) &&
              !*onnxopt_function_overload(NULL));
    ck_assert(!onnxopt_value_tensor(NULL) && !onnxopt_value_initializer(NULL) &&
              !onnxopt_value_graph(NULL));
    ck_assert(!onnxopt_value_symbolic_dim(NULL, 0) && !onnxopt_value_symbolic_element(NULL, 0));
    ck_assert(!onnxopt_dim_symbol(NULL, NULL) && !onnxopt_dim_add(NULL, NULL, NULL) &&
              !onnxopt_dim_text(NULL, NULL));
    ck_assert(!onnxopt_tensor_dims(NULL, NULL) && !onnxopt_tensor_size(NULL) &&
              !onnxopt_tensor_element_type(NULL));
    ck_assert(!onnxopt_sparse_dims(NULL, NULL) && !onnxopt_sparse_values(NULL) &&
              !onnxopt_sparse_indices(NULL));
    ck_assert(!onnxopt_kind_of_type(NULL) && !onnxopt_type_dim(NULL, 0) &&
              !onnxopt_type_item(NULL));
    ck_assert(onnxopt_type_rank(NULL) == -1 && !onnxopt_type_element_type(NULL) &&
              !onnxopt_type_text(NULL, NULL));
    ck_assert_int_eq(onnxopt_tensor_read(NULL, NULL, NULL, 0), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_set_initializer(NULL, NULL), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_remove_attribute(NULL, NULL), ONNXOPT_ERROR_USAGE);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = SUITE_OF("api misuse", null_handles_are_accepted);
    add_table_test(suite, a_misuse_is_refused, OO_COUNT(misuses));
    return suite;
}
