/* Describing and comparing files, the catalog, names in messages, and golden files. */
#include "tests/unit/api_fixture.h"

#include <unistd.h>

#define HEAD "<ir_version: 10, opset_import: [\"\" : 18]>\n"

static const char first[] = HEAD "g (float[N,2] x) => (float[N,2] y) <float[2] w = {1.0, 2.0}> {\n"
                                 "  k = Constant <value = float[1] {3.0}> ()\n"
                                 "  t = Mul (x, w)\n"
                                 "  y = Mul (t, k)\n"
                                 "}";
static const char other_weights[] =
    HEAD "g (float[N,2] x) => (float[N,2] y) <float[2] w = {1.0, 2.5}> {\n"
         "  k = Constant <value = float[1] {3.25}> ()\n"
         "  t = Mul (x, w)\n"
         "  y = Mul (t, k)\n"
         "}";
static const char other_graph[] = HEAD "g (float[3,2] x) => (float[N,2] y) { y = Relu (x) }";

static onnxopt_contents *contents_of(const char *text)
{
    return onnxopt_model_contents(model_of(text));
}

START_TEST(describes_a_model_as_it_is_now)
{
    onnxopt_model *model = model_of(first);
    onnxopt_contents *contents = onnxopt_model_contents(model);
    const onnxopt_info *info = onnxopt_describe(contents);
    ck_assert(info->ir_version == 10 && !info->has_signature && !info->tensor_count);
    ck_assert(info->opset_count == 1 && info->opsets[0]->version == 18);
    ck_assert_str_eq(info->opsets[0]->domain, "ai.onnx");
    ck_assert(info->input_count == 1 && info->output_count == 1);
    ck_assert_str_eq(info->inputs[0]->type, "float[N,2]");
    ck_assert(info->summary->operator_count == 2 && info->summary->operators[1]->count == 2);
    ck_assert(info->element_type_count == 1 && info->element_types[0]->bytes == 12);
    ck_assert_str_eq(info->roles[0]->label, "parameters");
    ck_assert_str_eq(onnxopt_describe_json(contents), onnxopt_model_info(model));

    ck_assert_int_eq(onnxopt_run(model, "joint"), ONNXOPT_OK);
    info = onnxopt_describe(contents);
    ck_assert(info->has_signature);
    ck_assert_str_eq(info->outputs[1]->target, "w");
}
END_TEST

START_TEST(a_weight_file_has_only_tensors)
{
    ck_assert_int_eq(onnxopt_run(model_of(first), "strip-weights(file=w)"), ONNXOPT_OK);
    onnxopt_contents *file = onnxopt_load_contents(api, "w");
    const onnxopt_info *info = onnxopt_describe(file);
    ck_assert(!info->summary && info->tensor_count == 1);
    ck_assert_str_eq(info->tensors[0]->type, "float[2]");

    const onnxopt_diff *diff = onnxopt_compare(file, contents_of(first), 0, 0);
    ck_assert(!diff->same && !*diff->graph && diff->differing_weights == 1);
    ck_assert(diff->weight_count == 2 && diff->weights[0]->difference->passes);
    ck_assert(!diff->weights[1]->before && !diff->weights[1]->difference);
    ck_assert_str_eq(diff->weights[1]->after, "float[1]");
    ck_assert_int_eq(unlink("w"), 0);

    ck_assert(!onnxopt_describe(onnxopt_load_contents(api, "w")));
    expect_error(ONNXOPT_ERROR_IO, "cannot open");
}
END_TEST

START_TEST(comparing_leaves_both_as_they_were)
{
    onnxopt_model *model = model_of(other_weights);
    const char *text = written(model, ONNXOPT_FORMAT_TEXT).data;
    onnxopt_contents *before = contents_of(first), *after = onnxopt_model_contents(model);
    const onnxopt_diff *diff = onnxopt_compare(before, after, 0, 0.3);
    ck_assert(!diff->same && diff->differing_weights == 1 && !*diff->graph);
    const onnxopt_difference *found = diff->weights[0]->difference;
    ck_assert(found->elements == 2 && found->differing == 1 && !found->passes);
    ck_assert(found->max_absolute_error == 0.5 && found->max_relative_error == 0.25);
    assert_contains(found->text, "1 of 2 elements differ");
    assert_contains(onnxopt_diff_json(diff), "\"same\":false");

    ck_assert_str_eq(written(model, ONNXOPT_FORMAT_TEXT).data, text);
    ck_assert(!onnxopt_compare(before, after, 0, 0.3)->same);
    ck_assert(onnxopt_compare(before, after, 0.25, 0)->same);
    ck_assert(onnxopt_compare(after, after, 0, 0)->same);
}
END_TEST

START_TEST(compares_interfaces_and_graphs)
{
    const onnxopt_diff *diff = onnxopt_compare(contents_of(first), contents_of(other_graph), 0, 0);
    ck_assert(diff->interface_change_count == 1 && diff->operator_change_count == 3);
    ck_assert_str_eq(diff->interface_changes[0]->what, "input");
    ck_assert_str_eq(diff->interface_changes[0]->after, "float[3,2]");
    assert_contains(diff->graph, "y = Relu");

    ck_assert(!onnxopt_diff_json(onnxopt_compare(contents_of(first), contents_of(first), -1, 0)));
    expect_error(ONNXOPT_ERROR_USAGE, "not negative");
    onnxopt_context *other = onnxopt_context_new();
    onnxopt_model *foreign = onnxopt_load_memory(other, first, strlen(first), NULL);
    ck_assert(!onnxopt_compare(contents_of(first), onnxopt_model_contents(foreign), 0, 0));
    expect_error(ONNXOPT_ERROR_USAGE, "one context");
    onnxopt_context_free(other);
}
END_TEST

START_TEST(describes_passes)
{
    const onnxopt_pass_info *pass = onnxopt_describe_pass(api, "convert-opset");
    ck_assert_str_eq(pass->options[0]->name, "to");
    ck_assert(pass->options[0]->kind == ONNXOPT_OPTION_INT && pass->options[0]->required);
    ck_assert_ptr_null(*onnxopt_pass_rules(api, "convert-opset"));
    const char *skip = oo_format(test_ctx->arena, "canonicalize(skip=%s)",
                                 *onnxopt_pass_rules(api, "canonicalize"));
    ck_assert_int_eq(onnxopt_run(model_of(first), skip), ONNXOPT_OK);
    ck_assert_ptr_null(onnxopt_describe_pass(api, "simplfy"));
    assert_contains(onnxopt_error(api)->hint, "\"simplify\"");
}
END_TEST

static const onnxopt_operator_info *find_operator(const char *name)
{
    const onnxopt_operator_info *const *list = onnxopt_list_operators(api);
    while (*list && (*(*list)->domain || strcmp((*list)->name, name) != 0))
        list++;
    return *list;
}

START_TEST(lists_operators_with_the_users_rules)
{
    const onnxopt_operator_info *add = find_operator("Add");
    ck_assert(add->has_shapes && add->can_fold && add->has_gradient_rule &&
              !add->has_decomposition);
    ck_assert(find_operator("Softsign")->decomposes_by_default);
    ck_assert_ptr_null(find_operator("Warp"));
    ck_assert(!find_operator("BitwiseNot")->has_gradient_rule);
    ck_assert(!onnxopt_add_rules(api, "mine", "grad y = BitwiseNot(x) { x: d(y) }"));
    ck_assert(find_operator("BitwiseNot")->has_gradient_rule);
}
END_TEST

START_TEST(names_stay_text)
{
    static const char name[] = "é\"\x1b\xff";
    ck_assert_str_eq(onnxopt_escape(api, name, ONNXOPT_ESCAPE_PRINTABLE), "é\"\\x1b\\xff");
    ck_assert_str_eq(onnxopt_escape(api, name, ONNXOPT_ESCAPE_QUOTED), "\"é\\\"\\x1b\\xff\"");
    ck_assert_str_eq(onnxopt_escape(api, name, ONNXOPT_ESCAPE_JSON), "\"é\\\"\\u001b\\\\xff\"");
    ck_assert(onnxopt_printable_size(name) == 2 && onnxopt_printable_size("\n") == 0);
    ck_assert_str_eq(onnxopt_nearest(api, "bais", (const char *[]){"weight", "bias"}, 2),
                     "\"bias\"");
    ck_assert_str_eq(onnxopt_nearest(api, "bais", NULL, 0), "");
    ck_assert_ptr_null(onnxopt_escape(api, NULL, ONNXOPT_ESCAPE_JSON));
}
END_TEST

START_TEST(reads_and_blesses_a_golden)
{
    write_file("g", "# RUN: not onnxopt -p 'a b' %s\n# NOT-RUN: a reason\n");
    const onnxopt_golden *golden = onnxopt_read_golden(api, "./g");
    ck_assert(golden->must_fail && !golden->checkable && !golden->has_expectation);
    ck_assert_int_eq(golden->word_count, 4);
    ck_assert_str_eq(golden->command[2], "a b");
    ck_assert_str_eq(golden->command[3], "g");
    ck_assert_int_eq(onnxopt_bless_golden(golden, "one\ntwo\n"), ONNXOPT_OK);

    golden = onnxopt_read_golden(api, "g");
    ck_assert(golden->has_expectation);
    ck_assert_str_eq(onnxopt_golden_diff(golden, "one  \ntwo\n"), "");
    ck_assert_str_eq(onnxopt_golden_diff(golden, "one\n2\n"), "@@ -1,2 +1,2 @@\n one\n-two\n+2\n");

    write_file("g", "no command\n");
    ck_assert(!onnxopt_golden_diff(onnxopt_read_golden(api, "g"), ""));
    expect_error(ONNXOPT_ERROR_MODEL, "RUN");
    ck_assert_int_eq(unlink("g"), 0);
}
END_TEST

Suite *test_suite(void)
{
    return API_SUITE_OF(
        "api_inspect", describes_a_model_as_it_is_now, a_weight_file_has_only_tensors,
        comparing_leaves_both_as_they_were, compares_interfaces_and_graphs, describes_passes,
        lists_operators_with_the_users_rules, names_stay_text, reads_and_blesses_a_golden);
}
