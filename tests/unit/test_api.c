/* The public API, through the public header alone. */
#include "include/onnxopt.h"
#include "tests/unit/support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char source[] = "<ir_version: 10, opset_import: [\"\" : 11]>\n"
                             "g (float[N,3] x) => (float[N,3] y) <float[3] w = {1.0, 2.0, 3.0}> {\n"
                             "  [first] t = Mul (x, w)\n"
                             "  s = ReduceSum <axes = [1]> (t)\n"
                             "  y = Add (t, s)\n"
                             "}";

static onnxopt_context *context;
static onnxopt_model *model;

static onnxopt_graph *open_model(void)
{
    context = onnxopt_context_new();
    model = onnxopt_load_memory(context, source, strlen(source), NULL);
    ck_assert_ptr_nonnull(model);
    return onnxopt_model_graph(model);
}

static int count_operator(onnxopt_model *in, const char *op)
{
    int count = 0;
    for (onnxopt_node *node = onnxopt_first_node(onnxopt_model_graph(in)); node;
         node = onnxopt_next_node(node))
        count += onnxopt_node_is(node, op);
    return count;
}

static onnxopt_model *reloaded(void)
{
    size_t size = 0;
    const void *bytes = onnxopt_save_memory(model, &size);
    ck_assert_msg(bytes, "%s", onnxopt_error(context)->message);
    return onnxopt_load_memory(context, bytes, size, NULL);
}

START_TEST(walks_a_graph)
{
    onnxopt_graph *graph = open_model();
    onnxopt_node *mul = onnxopt_first_node(graph);
    onnxopt_value *t = onnxopt_node_output(mul, 0);
    ck_assert_str_eq(onnxopt_node_name(mul), "first");
    ck_assert_ptr_eq(onnxopt_node_input(mul, 0), onnxopt_graph_input(graph, 0));
    ck_assert_ptr_null(onnxopt_node_input(mul, SIZE_MAX));
    ck_assert_int_eq(onnxopt_value_dim(t, -1), 3);
    ck_assert_int_eq(onnxopt_value_dim(t, 0), -1);
    ck_assert(onnxopt_same_shape(t, onnxopt_graph_output(graph, 0)));
    onnxopt_node *user = NULL;
    ck_assert_int_eq(onnxopt_value_users(t, &user, 1), 2);
    ck_assert_ptr_eq(onnxopt_node_input(user, 0), t);

    float weights[3];
    ck_assert(!onnxopt_value_is_constant(t, NULL));
    ck_assert_int_eq(onnxopt_value_read(onnxopt_node_input(mul, 1), weights, 4),
                     ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_value_read(onnxopt_node_input(mul, 1), weights, sizeof weights),
                     ONNXOPT_OK);
    ck_assert_float_eq(weights[2], 3);

    const int64_t *axes = NULL;
    size_t count = 0;
    onnxopt_attribute keepdims;
    ck_assert(onnxopt_node_operand_ints(onnxopt_next_node(mul), 1, &axes, &count) && count == 1 &&
              axes[0] == 1);
    ck_assert(onnxopt_node_attribute(onnxopt_next_node(mul), "keepdims", &keepdims) &&
              keepdims.i == 1);
    onnxopt_context_free(context);
}
END_TEST

START_TEST(edits_in_the_models_opset)
{
    onnxopt_graph *graph = open_model();
    onnxopt_node *sum = onnxopt_next_node(onnxopt_first_node(graph));
    onnxopt_builder *b = onnxopt_build_before(sum);
    onnxopt_value *axes = onnxopt_build_constant(b, 7, (int64_t[]){1}, 1, (int64_t[]){1}, 8);
    onnxopt_value *most =
        onnxopt_build(b, "ReduceMax", (onnxopt_value *[]){onnxopt_node_input(sum, 0), axes}, 2);
    ck_assert_int_eq(onnxopt_node_input_count(onnxopt_value_producer(most)), 1);
    ck_assert_int_eq(onnxopt_replace_node(sum, &most, 1), ONNXOPT_OK);

    onnxopt_value *y = onnxopt_graph_output(graph, 0);
    b = onnxopt_build_at_end(graph);
    onnxopt_value *half =
        onnxopt_build(b, "Mul", (onnxopt_value *[]){y, onnxopt_build_scalar(b, 0.5, y)}, 2);
    ck_assert_int_eq(onnxopt_replace_uses(y, half), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_add_output(most, "most"), ONNXOPT_OK);

    graph = onnxopt_model_graph(reloaded());
    ck_assert_str_eq(onnxopt_value_name(onnxopt_graph_output(graph, 0)), "y");
    ck_assert(onnxopt_node_is(onnxopt_value_producer(onnxopt_graph_output(graph, 0)), "Mul"));
    ck_assert_str_eq(onnxopt_value_name(onnxopt_graph_output(graph, 1)), "most");
    ck_assert_int_eq(count_operator(onnxopt_graph_model(graph), "ReduceSum"), 0);
    onnxopt_context_free(context);
}
END_TEST

START_TEST(one_check_covers_a_sequence)
{
    onnxopt_node *mul = onnxopt_first_node(open_model());
    onnxopt_builder *b = onnxopt_build_before(mul);
    onnxopt_value *value = onnxopt_node_input(mul, 0);
    value = onnxopt_build(b, "Gelu", &value, 1);
    value = onnxopt_build(b, "Neg", &value, 1);
    ck_assert_int_eq(onnxopt_replace_node(mul, &value, 1), ONNXOPT_ERROR_PASS);
    ck_assert_ptr_null(onnxopt_save_memory(model, NULL));
    assert_contains(onnxopt_error(context)->message, "opset 11 has no such Gelu");
    onnxopt_context_free(context);
}
END_TEST

START_TEST(a_bad_pipeline_or_file_spoils_nothing)
{
    open_model();
    ck_assert_ptr_null(onnxopt_error(context));
    ck_assert_int_eq(onnxopt_run(model, "jiont"), ONNXOPT_ERROR_USAGE);
    assert_contains(onnxopt_error(context)->hint, "joint");
    ck_assert_ptr_null(onnxopt_load_memory(context, "<ir_version: 10>\n g (", 21, NULL));
    ck_assert_int_eq(onnxopt_error(context)->line, 2);
    ck_assert_int_eq(onnxopt_run(model, "joint"), ONNXOPT_OK);
    assert_contains(onnxopt_model_metadata(model, "onnxopt.signature"), "w.grad");
    onnxopt_context_free(context);
}
END_TEST

static onnxopt_status make_cycle(onnxopt_graph *graph, const onnxopt_options *options, void *seen)
{
    *(const char **)seen = onnxopt_option(options, "how", 1);
    return onnxopt_set_input(onnxopt_first_node(graph), 0, onnxopt_graph_output(graph, 0));
}

START_TEST(a_broken_pass_is_named)
{
    open_model();
    const char *seen = NULL;
    ck_assert_int_eq(onnxopt_register_pass(context, "dce", "", NULL, make_cycle, NULL),
                     ONNXOPT_ERROR_USAGE);
    onnxopt_register_pass(context, "knot", "ties one", (const char *[]){"how", "any way", NULL},
                          make_cycle, &seen);
    ck_assert_int_eq(onnxopt_run(model, "knot(how=a, how=b)"), ONNXOPT_ERROR_MODEL);
    ck_assert_str_eq(seen, "b");
    assert_contains(onnxopt_error(context)->message, "cycle");
    assert_contains(onnxopt_error(context)->why, "knot");
    onnxopt_context_free(context);
}
END_TEST

static void scaled(onnxopt_call *call, void *user)
{
    (void)user;
    size_t count = 0;
    const int64_t *factors = onnxopt_argument_ints(call, 1, &count);
    onnxopt_builder *b = onnxopt_call_builder(call);
    onnxopt_value *x = onnxopt_argument_value(call, 0);
    if (count == 1)
        onnxopt_return_value(
            call, onnxopt_build(
                      b, "Div",
                      (onnxopt_value *[]){x, onnxopt_build_scalar(b, (double)factors[0], x)}, 2));
}

START_TEST(a_users_helper_hides_a_built_in_one_from_their_rules_alone)
{
    open_model();
    ck_assert_int_eq(onnxopt_register_helper(context, "rank", "vL", scaled, NULL), ONNXOPT_OK);
    ck_assert_int_eq(
        onnxopt_add_rules(context, "mine", "rule r exact { Add(a, b) => rank(a, [2]) }"),
        ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_run(model, "rewrite"), ONNXOPT_OK);
    ck_assert_int_eq(count_operator(model, "Div"), 1);
    ck_assert_int_eq(onnxopt_run(model, "decompose"), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_register_helper(context, "rank", "vL", scaled, NULL),
                     ONNXOPT_ERROR_USAGE);
    onnxopt_context_free(context);
}
END_TEST

START_TEST(rules_call_the_users_helpers)
{
    open_model();
    ck_assert_int_eq(onnxopt_register_helper(context, "scaled", "vL", scaled, NULL), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_add_rules(context, "mine",
                                       "rule never exact { Mul(a, b) => scaled(a, []) } rule r "
                                       "exact { Add(a, b) => scaled(a, [2]) }"),
                     ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_run(model, "rewrite"), ONNXOPT_OK);
    ck_assert_int_eq(count_operator(model, "Div"), 1);
    ck_assert_int_eq(count_operator(model, "Mul"), 1);
    onnxopt_context_free(context);
}
END_TEST

static bool stop(void *user, const char *stage, double fraction)
{
    (void)fraction;
    return strcmp(stage, user) != 0;
}

static void count_warning(void *count, const onnxopt_diagnostic *warning)
{
    *(int *)count += strstr(warning->message, "does not depend") != NULL;
}

START_TEST(handlers_hear_and_can_stop)
{
    open_model();
    int warnings = 0;
    onnxopt_on_warning(context, count_warning, &warnings);
    onnxopt_on_progress(context, stop, "dce");
    ck_assert_int_eq(onnxopt_run(model, "joint(detach=t),dce"), ONNXOPT_ERROR_PASS);
    ck_assert_int_eq(warnings, 1);
    onnxopt_context_free(context);
}
END_TEST

static void *differentiate_often(void *digest)
{
    for (int i = 0; i < 20; i++) {
        onnxopt_context *own = onnxopt_context_new();
        onnxopt_model *copy = onnxopt_load_memory(own, source, strlen(source), NULL);
        onnxopt_run(copy, "decompose,joint,simplify");
        size_t size = 0;
        const unsigned char *bytes = onnxopt_save_memory(copy, &size);
        for (size_t j = 0; j < size; j++)
            *(uint64_t *)digest = *(uint64_t *)digest * 31 + bytes[j];
        onnxopt_context_free(own);
    }
    return NULL;
}

START_TEST(threads_give_the_same_bytes)
{
    pthread_t threads[3];
    uint64_t alone = 0;
    uint64_t digests[3] = {0};
    differentiate_often(&alone);
    ck_assert_uint_ne(alone, 0);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, differentiate_often, &digests[i]), 0);
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_uint_eq(digests[i], alone);
    }
}
END_TEST

START_TEST(a_summary_is_of_one_run)
{
    open_model();
    ck_assert_ptr_nonnull(strstr(onnxopt_model_info(model), "\"nodes\":3"));
    ck_assert_ptr_nonnull(strstr(onnxopt_run_with_summary(model, "joint"), "1 parameter chosen"));
    ck_assert_ptr_nonnull(
        strstr(onnxopt_run_with_summary(model, "none"), "\"rules\":{},\"notes\":[]"));
    ck_assert_ptr_null(onnxopt_run_with_summary(model, "joint(wrt=nothing)"));
    ck_assert_ptr_null(onnxopt_model_info(model));
    ck_assert_ptr_null(onnxopt_model_info(NULL));
    onnxopt_context_free(context);
}
END_TEST

START_TEST(outputs_appear_together)
{
    char folder[] = "/tmp/onnxopt-test-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    open_model();
    ck_assert_int_eq(onnxopt_run(model, "strip-weights(file=w)"), ONNXOPT_OK);
    ck_assert_int_eq(unlink("w"), 0); /* nothing held it back */
    onnxopt_context_free(context);

    for (int fails = 0; fails < 2; fails++) {
        open_model();
        ck_assert_int_eq(onnxopt_begin_outputs(context), ONNXOPT_OK);
        ck_assert_int_eq(onnxopt_run(model, "strip-weights(file=w)"), ONNXOPT_OK);
        onnxopt_save(model, fails ? "absent/m" : "m");
        ck_assert(access("w", F_OK) != 0 && access("m", F_OK) != 0);
        ck_assert_int_eq(onnxopt_commit_outputs(context), fails ? ONNXOPT_ERROR_IO : ONNXOPT_OK);
        ck_assert_int_eq(unlink("w") == 0, !fails);
        ck_assert_int_eq(unlink("m") == 0, !fails);
        ck_assert_int_eq(onnxopt_save(model, "/dev/null") == ONNXOPT_OK, !fails);
        onnxopt_context_free(context);
    }
    ck_assert(chdir("/") == 0 && rmdir(folder) == 0);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF(
        "api", walks_a_graph, edits_in_the_models_opset, one_check_covers_a_sequence,
        a_bad_pipeline_or_file_spoils_nothing, a_broken_pass_is_named, rules_call_the_users_helpers,
        a_users_helper_hides_a_built_in_one_from_their_rules_alone, handlers_hear_and_can_stop,
        threads_give_the_same_bytes, a_summary_is_of_one_run, outputs_appear_together);
}
