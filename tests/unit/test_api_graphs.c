/* Attributes, subgraphs, functions, dimensions and initializers, through the public header. */
#include "tests/unit/api_examples.h"
#include "tests/unit/support.h"

static example reloaded(example e)
{
    size_t size = 0;
    const void *bytes = onnxopt_save_memory(e.model, &size);
    ck_assert_msg(bytes, "%s", onnxopt_error(e.context)->message);
    e.model = onnxopt_load_memory(e.context, bytes, size, NULL);
    e.graph = onnxopt_model_graph(e.model);
    return e;
}

static onnxopt_node *find(const onnxopt_graph *graph, const char *op)
{
    onnxopt_node *node = onnxopt_first_node(graph);
    while (node && !onnxopt_node_is(node, op))
        node = onnxopt_next_node(node);
    return node;
}

static const char *type_of(const example *e, const onnxopt_value *value)
{
    return onnxopt_type_text(e->context, onnxopt_value_type(value));
}

static float second_float(const example *e, const onnxopt_tensor *tensor)
{
    float items[3] = {0};
    ck_assert_uint_le(onnxopt_tensor_size(tensor), sizeof items);
    ck_assert_int_eq(onnxopt_tensor_read(e->context, tensor, items, onnxopt_tensor_size(tensor)),
                     ONNXOPT_OK);
    return items[1];
}

START_TEST(each_kind_of_attribute_survives_a_file)
{
    example e = example_in(onnxopt_context_new());
    example_of_each_kind(&e);
    e = reloaded(e);
    onnxopt_node *node = find(e.graph, "com.acme.All");
    onnxopt_attribute a[17]; /* by kind */
    for (int kind = 1; kind <= 15; kind++) {
        ck_assert(onnxopt_node_attribute_at(node, kind - 1, &a[kind]));
        ck_assert_int_eq(a[kind].kind, kind < 15 ? kind : ONNXOPT_ATTRIBUTE_BYTES);
        ck_assert(onnxopt_node_any_attribute(node, a[kind].name, &a[0]) &&
                  a[0].kind == a[kind].kind);
        bool released = kind <= 3 || kind == 6 || kind == 7 || kind == 15;
        ck_assert_int_eq(onnxopt_node_attribute(node, a[kind].name, &a[0]), released);
    }
    ck_assert(a[0].kind == ONNXOPT_ATTRIBUTE_STRING &&
              !onnxopt_node_attribute_at(node, 15, &a[16]));
    ck_assert(a[1].f == 0.5F && a[2].i == 6 && a[6].floats[0] == 1.5F && a[7].ints[0] == 7);
    ck_assert_str_eq(a[3].s, "text");
    ck_assert_float_eq(second_float(&e, a[4].tensor), 5);
    ck_assert_str_eq(onnxopt_graph_name(a[5].graph), "Neg");
    ck_assert(a[8].count == 2 && a[8].strings[0].size == 3 && a[8].strings[0].data[2] == 'b');
    onnxopt_bytes texts[2];
    ck_assert_int_eq(onnxopt_tensor_element_type(a[9].tensors[0]), STRING);
    ck_assert_int_eq(onnxopt_tensor_read(e.context, a[9].tensors[0], texts, sizeof texts),
                     ONNXOPT_OK);
    ck_assert(texts[0].size == 3 && texts[0].data[2] == 'b' && texts[1].size == 0);
    ck_assert_ptr_eq(onnxopt_graph_owner(a[10].graphs[0]), node);
    size_t rank = 0;
    ck_assert(onnxopt_sparse_dims(a[11].sparse, &rank)[1] == 2 && rank == 2);
    ck_assert_float_eq(second_float(&e, onnxopt_sparse_values(a[12].sparses[0])), 5);
    ck_assert(onnxopt_tensor_dims(onnxopt_sparse_indices(a[11].sparse), &rank)[0] == 2 &&
              rank == 1);
    ck_assert_str_eq(onnxopt_type_text(e.context, a[13].type), "seq(float[N,3])");
    ck_assert_int_eq(onnxopt_kind_of_type(a[14].types[0]), ONNXOPT_TYPE_OPTIONAL);
    const onnxopt_type *item = onnxopt_type_item(a[13].type);
    ck_assert(onnxopt_type_rank(item) == 2 && onnxopt_type_element_type(item) == FLOAT);
    ck_assert_str_eq(onnxopt_dim_text(e.context, onnxopt_type_dim(item, -2)), "N");
    ck_assert(a[15].count == 3 && a[15].s[2] == 'y');
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(a_branch_captures_and_releases_values)
{
    example e = example_in(onnxopt_context_new());
    onnxopt_graph *yes = example_branch(e.b, "Neg", e.y);
    ck_assert_ptr_null(onnxopt_graph_owner(yes));
    onnxopt_node *choice = example_if(&e, yes, example_branch(e.b, "Abs", e.x));
    onnxopt_value *captures[2];
    ck_assert_int_eq(onnxopt_node_captures(choice, captures, 2), 2);
    ck_assert(captures[0] == e.y && captures[1] == e.x);
    ck_assert_ptr_eq(onnxopt_node_graph(onnxopt_graph_owner(yes)), onnxopt_value_graph(e.y));

    onnxopt_graph *other = example_branch(e.b, "Exp", e.y);
    onnxopt_set_attribute(choice, &ATTRIBUTE("else_branch", GRAPH, .graph = other));
    ck_assert_int_eq(onnxopt_value_use_count(e.x), 1);
    ck_assert_int_eq(onnxopt_replace_uses(e.y, onnxopt_node_output(choice, 0)), ONNXOPT_OK);
    e = reloaded(e);
    ck_assert_ptr_eq(onnxopt_value_producer(onnxopt_graph_output(e.graph, 0)), find(e.graph, "If"));
    ck_assert_str_eq(type_of(&e, onnxopt_graph_output(e.graph, 0)), "float[N,3]");
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(a_subgraph_that_no_node_takes_leaves_nothing)
{
    example e = example_in(onnxopt_context_new());
    onnxopt_value *root = onnxopt_build(e.b, "Sqrt", &e.x, 1);
    onnxopt_graph *outer = example_branch(e.b, "Neg", root);
    example_branch(onnxopt_build_at_end(outer), "Abs", root);
    ck_assert_int_eq(onnxopt_value_use_count(root), 2);
    ck_assert_int_eq(onnxopt_run(e.model, "dce"), ONNXOPT_OK);
    ck_assert_ptr_null(find(e.graph, "Sqrt"));
    ck_assert_ptr_null(onnxopt_build(onnxopt_build_at_end(outer), "Neg", &e.x, 1));
    assert_contains(onnxopt_error(e.context)->message, "no longer part");
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(a_copy_of_a_body_gains_an_output)
{
    example e = example_in(onnxopt_context_new());
    onnxopt_value *trips = onnxopt_build_dim(e.b, onnxopt_dim_constant(e.context, 4));
    onnxopt_attribute body = ATTRIBUTE("body", GRAPH, .graph = example_loop_body(&e));
    onnxopt_node *first = onnxopt_build_node(e.b, "Loop", VALUES(trips, NULL, e.x), &body, 1, 1);
    body.graph = onnxopt_build_subgraph_copy(e.b, onnxopt_node_subgraph(first, 0));
    onnxopt_graph_add_output(body.graph, onnxopt_graph_input(body.graph, 0), NULL, NULL);
    onnxopt_node *second = onnxopt_build_node(e.b, "Loop", VALUES(trips, NULL, e.x), &body, 1, 2);
    onnxopt_graph_add_output(e.graph, onnxopt_node_output(second, 1), "counts", NULL);
    ck_assert_ptr_null(onnxopt_graph_output(onnxopt_node_subgraph(first, 0), 2));
    e = reloaded(e);
    ck_assert_str_eq(type_of(&e, onnxopt_graph_output(e.graph, 1)), "int64[4]");
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(a_new_function_is_called)
{
    example e = example_in(onnxopt_context_new());
    onnxopt_function *function = example_function(&e);
    onnxopt_function_add_attribute(function, &ATTRIBUTE("spare", INT, .i = 2));
    onnxopt_node *call =
        onnxopt_build_call(e.b, function, &e.y, 1, &ATTRIBUTE("slope", FLOAT, .f = 0.25F), 1);
    onnxopt_graph_add_output(e.graph, onnxopt_node_output(call, 0), "z", NULL);

    e = reloaded(e);
    function = onnxopt_model_function(e.model, 0);
    ck_assert_ptr_null(onnxopt_model_function(e.model, 1));
    ck_assert_ptr_eq(onnxopt_node_callee(find(e.graph, "local.Leak")), function);
    ck_assert_ptr_eq(onnxopt_graph_function(onnxopt_function_body(function)), function);
    ck_assert_str_eq(onnxopt_function_domain(function), "local");
    ck_assert_str_eq(onnxopt_function_name(function), "Leak");
    ck_assert_str_eq(onnxopt_function_overload(function), "");
    onnxopt_attribute a;
    ck_assert(onnxopt_function_attribute_at(function, 0, &a) && a.kind == ONNXOPT_ATTRIBUTE_NONE);
    ck_assert(onnxopt_function_attribute_at(function, 1, &a) && a.i == 2);
    ck_assert(!onnxopt_function_attribute_at(function, 2, &a));
    onnxopt_node *leak = onnxopt_first_node(onnxopt_function_body(function));
    ck_assert(!onnxopt_node_attribute(leak, "alpha", &a));
    ck_assert(onnxopt_node_any_attribute(leak, "alpha", &a));
    ck_assert(a.kind == ONNXOPT_ATTRIBUTE_REFERENCE && a.i == ONNXOPT_ATTRIBUTE_FLOAT);
    ck_assert_str_eq(a.s, "slope");

    ck_assert_int_eq(onnxopt_run(e.model, "inline"), ONNXOPT_OK);
    ck_assert(onnxopt_node_attribute(find(e.graph, "LeakyRelu"), "alpha", &a) && a.f == 0.25F);
    onnxopt_context_free(e.context);
}
END_TEST

static onnxopt_status transpose_in_bodies(onnxopt_graph *graph, const onnxopt_options *options,
                                          void *visits)
{
    (void)options;
    ++*(int *)visits;
    onnxopt_node *leak = find(graph, "LeakyRelu");
    if (!leak)
        return ONNXOPT_OK;
    onnxopt_value *v = onnxopt_node_input(leak, 0);
    /* At the end, so that the body has to be put in order. */
    return onnxopt_set_input(leak, 0,
                             onnxopt_build(onnxopt_build_at_end(graph), "Transpose", &v, 1));
}

START_TEST(only_a_pass_that_asks_visits_function_bodies)
{
    example e = example_in(onnxopt_context_new());
    onnxopt_value *z =
        onnxopt_node_output(onnxopt_build_call(e.b, example_function(&e), &e.y, 1, NULL, 0), 0);
    int visits[2] = {0};
    onnxopt_register_pass(e.context, "plain", "", NULL, transpose_in_bodies, &visits[0]);
    onnxopt_register_pass_with_functions(e.context, "deep", "", NULL, transpose_in_bodies,
                                         &visits[1]);
    ck_assert_int_eq(onnxopt_run(e.model, "plain"), ONNXOPT_OK);
    ck_assert_str_eq(type_of(&e, z), "float[N,3]");
    ck_assert_int_eq(onnxopt_run(e.model, "deep"), ONNXOPT_OK);
    ck_assert_str_eq(type_of(&e, z), "float[3,N]");
    ck_assert(visits[0] == 1 && visits[1] == 2);

    transpose_in_bodies(onnxopt_function_body(onnxopt_model_function(e.model, 0)), NULL, visits);
    ck_assert_int_eq(onnxopt_run(e.model, "none"), ONNXOPT_OK);
    ck_assert_str_eq(type_of(&e, z), "float[N,3]");
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(dimensions_need_only_a_context)
{
    onnxopt_context *c = onnxopt_context_new();
    const onnxopt_dim *n = onnxopt_dim_symbol(c, "n"), *two = onnxopt_dim_constant(c, 2);
    const onnxopt_dim *twice = onnxopt_dim_add(c, n, n);
    int64_t value = -1;
    ck_assert_str_eq(onnxopt_dim_text(c, twice), "2*n");
    ck_assert(onnxopt_dim_equal(twice, onnxopt_dim_multiply(c, two, n)));
    ck_assert(onnxopt_dim_equal(onnxopt_dim_divide(c, twice, two), n));
    ck_assert(onnxopt_dim_equal(onnxopt_dim_subtract(c, twice, n), onnxopt_dim_min(c, n, twice)));
    ck_assert(onnxopt_dim_equal(onnxopt_dim_max(c, n, twice), twice));
    ck_assert(onnxopt_dim_equal(onnxopt_dim_broadcast(c, n, two), two));
    ck_assert(onnxopt_dim_is_constant(onnxopt_dim_remainder(c, twice, two), &value) && value == 0);
    ck_assert(onnxopt_dim_at_most(c, n, twice) && !onnxopt_dim_at_most(c, twice, n));
    ck_assert(!onnxopt_dim_is_constant(n, NULL) && !onnxopt_dim_equal(NULL, NULL));
    ck_assert_ptr_null(onnxopt_dim_add(c, n, NULL));
    ck_assert_ptr_null(onnxopt_dim_multiply(c, two, onnxopt_dim_constant(c, INT64_MAX)));
    ck_assert_ptr_null(onnxopt_error(c));
    ck_assert_ptr_null(onnxopt_dim_divide(c, n, onnxopt_dim_constant(c, 0)));
    assert_contains(onnxopt_error(c)->message, "divided by zero");
    onnxopt_context_free(c);
}
END_TEST

START_TEST(a_built_shape_is_inferred_as_its_formulas)
{
    example e = example_in(onnxopt_context_new());
    const onnxopt_dim *n = onnxopt_value_symbolic_dim(e.y, 0);
    const onnxopt_dim *dims[] = {
        onnxopt_dim_constant(e.context, 1),
        onnxopt_dim_multiply(e.context, n, onnxopt_value_symbolic_dim(e.y, -1))};
    onnxopt_value *shape = onnxopt_build_shape(e.b, dims, 2);
    ck_assert(onnxopt_dim_equal(onnxopt_value_symbolic_element(shape, 1), dims[1]));
    ck_assert_ptr_null(onnxopt_value_symbolic_element(shape, 2));
    ck_assert_str_eq(type_of(&e, onnxopt_build_shape(e.b, NULL, 0)), "int64[0]");

    onnxopt_value *z =
        onnxopt_graph_add_input(e.graph, "z", onnxopt_tensor_type(e.context, FLOAT, dims, 2));
    ck_assert(!onnxopt_dim_equal(onnxopt_value_symbolic_dim(z, 1), dims[1])); /* only declared */
    e = reloaded(e);
    ck_assert_str_eq(type_of(&e, onnxopt_graph_input(e.graph, 2)), "float[1,3*N]");
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(initializers_are_listed_added_and_replaced)
{
    example e = example_in(onnxopt_context_new());
    const onnxopt_tensor *other = example_floats(&e, (float[]){7, 8, 9}, 3);
    onnxopt_graph_add_initializer(e.graph, "old", onnxopt_value_tensor(e.w));
    onnxopt_set_initializer(e.w, other);
    onnxopt_set_initializer(onnxopt_graph_add_input(e.graph, "z", onnxopt_value_type(e.w)), other);
    e = reloaded(e);
    onnxopt_value *w = onnxopt_first_initializer(e.graph), *old = onnxopt_next_initializer(w);
    onnxopt_value *z = onnxopt_next_initializer(old);
    ck_assert_float_eq(second_float(&e, onnxopt_value_tensor(w)), 8);
    ck_assert_float_eq(second_float(&e, onnxopt_value_tensor(old)), 2);
    ck_assert_float_eq(second_float(&e, onnxopt_value_initializer(z)), 8);
    ck_assert(!onnxopt_value_tensor(z) && !onnxopt_next_initializer(z));
    onnxopt_context_free(e.context);
}
END_TEST

START_TEST(a_changed_constant_is_not_shared_again)
{
    example e = example_in(onnxopt_context_new());
    const onnxopt_tensor *pair = example_floats(&e, (float[]){1, 2}, 2);
    onnxopt_node *constant = onnxopt_value_producer(onnxopt_build_tensor(e.b, pair));
    onnxopt_set_attribute(
        constant, &ATTRIBUTE("value", TENSOR, .tensor = example_floats(&e, (float[]){3, 4}, 2)));
    ck_assert_float_eq(second_float(&e, onnxopt_value_tensor(onnxopt_build_tensor(e.b, pair))), 2);

    onnxopt_value *one = onnxopt_build_scalar(e.b, 1, e.x);
    onnxopt_set_initializer(one, onnxopt_tensor_new(e.context, FLOAT, NULL, 0, &(float){2}, 4));
    ck_assert_ptr_ne(onnxopt_build_scalar(e.b, 1, e.x), one);
    ck_assert_ptr_null(onnxopt_error(e.context));
    onnxopt_context_free(e.context);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF(
        "api graphs", each_kind_of_attribute_survives_a_file, a_branch_captures_and_releases_values,
        a_subgraph_that_no_node_takes_leaves_nothing, a_copy_of_a_body_gains_an_output,
        a_new_function_is_called, only_a_pass_that_asks_visits_function_bodies,
        dimensions_need_only_a_context, a_built_shape_is_inferred_as_its_formulas,
        initializers_are_listed_added_and_replaced, a_changed_constant_is_not_shared_again);
}
