/* Pipelines with settings, their reports, and writing to a stream. A check that runs needs
 * onnxruntime, so tests/reference has those. */
#include "tests/unit/api_fixture.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static const char source[] = "<ir_version: 10, opset_import: [\"\" : 18]>\n"
                             "g (float[N,2] x) => (float[N,2] y) <float[2] w = {1.0, 2.0}> {\n"
                             "  a = Abs (x)\n"
                             "  b = Relu (a)\n"
                             "  c = Mul (b, w)\n"
                             "  [last] y = Relu (c)\n"
                             "}";
static const char rule[] = "rule plain exact { Relu(Abs(x)) => Abs(x) }";

START_TEST(a_report_is_of_the_latest_run)
{
    ck_assert_int_eq(onnxopt_add_rules(api, "mine", rule), ONNXOPT_OK);
    onnxopt_model *model = model_of(source);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "rewrite");
    ck_assert_ptr_null(onnxopt_pipeline_report(pipeline));
    expect_error(ONNXOPT_ERROR_USAGE, "has not run");

    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_pipeline_add_note(pipeline, "my note"), ONNXOPT_OK);
    const onnxopt_report *first = onnxopt_pipeline_report(pipeline);
    assert_contains(onnxopt_pipeline_report_json(pipeline),
                    "\"rules\":{\"plain\":1},\"notes\":[\"my note\"]");
    ck_assert_ptr_null(onnxopt_pipeline_explanation(pipeline));
    ck_assert_ptr_null(onnxopt_pipeline_check_result(pipeline));

    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
    const onnxopt_report *second = onnxopt_pipeline_report(pipeline);
    ck_assert(!second->rule_count && !second->note_count && !second->operator_change_count);

    ck_assert(first->before->nodes == 4 && first->after->nodes == 3);
    ck_assert(first->rule_count == 1 && first->rules[0]->count == 1);
    ck_assert_str_eq(first->rules[0]->rule, "plain");
    ck_assert_str_eq(first->notes[0], "my note");
    ck_assert_int_eq(first->operator_change_count, 1);
    const onnxopt_operator_change *change = first->operator_changes[0];
    ck_assert(strcmp(change->name, "Relu") == 0 && change->before == 2 && change->after == 1);
}
END_TEST

START_TEST(explains_a_rule)
{
    onnxopt_add_rules(api, "mine", rule);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "rewrite");
    char name[] = "plain";
    ck_assert_int_eq(onnxopt_pipeline_explain(pipeline, name), ONNXOPT_OK);
    name[0] = 'x';
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model_of(source)), ONNXOPT_OK);
        const onnxopt_explanation *found = onnxopt_pipeline_explanation(pipeline);
        ck_assert(found->matched == 1 && found->miss_count == 1);
        ck_assert_str_eq(found->misses[0]->node, "node \"last\" (Relu)");
        ck_assert_str_eq(found->misses[0]->place, "main");
        assert_contains(found->misses[0]->why, "Abs");
    }
    onnxopt_pipeline_explain(pipeline, name);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model_of(source)), ONNXOPT_ERROR_USAGE);
    assert_contains(onnxopt_error(api)->hint, "\"plain\"");
    ck_assert_ptr_null(onnxopt_pipeline_explanation(pipeline));
    ck_assert_int_eq(onnxopt_run(model_of(source), "rewrite"), ONNXOPT_OK);
}
END_TEST

static onnxopt_status list_pass(void *list, onnxopt_model *model, const char *pass, double seconds)
{
    ck_assert(seconds >= 0);
    assert_contains(written(model, ONNXOPT_FORMAT_SHORT_TEXT).data, "Abs");
    strcat(strcat(list, pass), " ");
    return ONNXOPT_OK;
}

START_TEST(a_handler_sees_each_pass_of_its_own_pipeline)
{
    char list[64] = "";
    onnxopt_model *watched = model_of(source), *plain = model_of(source);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "repeat(cse),dce");
    onnxopt_pipeline_after_pass(pipeline, list_pass, list);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, watched), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_run(plain, "repeat(cse),dce"), ONNXOPT_OK);
    ck_assert_str_eq(list, "cse dce ");
}
END_TEST

typedef enum {
    REFUSES,
    PASSES_ON_AN_ERROR,
    EDITS,
    IGNORES_AN_ERROR
} conduct;

static onnxopt_status misbehave(void *how, onnxopt_model *model, const char *pass, double seconds)
{
    (void)pass, (void)seconds;
    onnxopt_node *first = onnxopt_first_node(onnxopt_model_graph(model));
    switch (*(conduct *)how) {
    case REFUSES:
        return ONNXOPT_ERROR_IO;
    case PASSES_ON_AN_ERROR:
        return onnxopt_add_rule_file(api, "absent.rules");
    case EDITS:
        return onnxopt_add_output(onnxopt_node_output(first, 0), "extra");
    default:
        ck_assert_ptr_null(onnxopt_pattern_new(api, "("));
        return ONNXOPT_OK;
    }
}

START_TEST(a_failed_run_writes_nothing)
{
    static const struct {
        onnxopt_status status;
        const char *words;
    } expected[] = {
        [REFUSES] = {ONNXOPT_ERROR_PASS, "stopped by the handler after strip-weights"},
        [PASSES_ON_AN_ERROR] = {ONNXOPT_ERROR_IO, "cannot open"},
        [EDITS] = {ONNXOPT_ERROR_USAGE, "must not change the model"},
    };
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "strip-weights(file=w)");
    for (conduct how = REFUSES; how <= EDITS; how++) {
        onnxopt_model *model = model_of(source);
        onnxopt_pipeline_after_pass(pipeline, misbehave, &how);
        ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), expected[how].status);
        expect_error(expected[how].status, expected[how].words);
        ck_assert_int_ne(access("w", F_OK), 0);
        ck_assert_int_eq(onnxopt_save(model, "m"), expected[how].status);
    }
}
END_TEST

START_TEST(a_failure_that_a_handler_survives_spares_the_outputs)
{
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "strip-weights(file=w)");
    onnxopt_pipeline_after_pass(pipeline, misbehave, &(conduct){IGNORES_AN_ERROR});
    onnxopt_begin_outputs(api);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model_of(source)), ONNXOPT_OK);
    ck_assert_int_ne(access("w", F_OK), 0);
    ck_assert_int_eq(onnxopt_commit_outputs(api), ONNXOPT_OK);
    ck_assert_int_eq(unlink("w"), 0);
}
END_TEST

START_TEST(outputs_can_be_discarded)
{
    onnxopt_model *model = model_of(source);
    onnxopt_discard_outputs(api);
    onnxopt_begin_outputs(api);
    ck_assert_int_eq(onnxopt_save(model, "m"), ONNXOPT_OK);
    onnxopt_discard_outputs(api);
    ck_assert(!onnxopt_has_temporary_files(api));
    ck_assert_int_eq(onnxopt_save(model, "m"), ONNXOPT_ERROR_USAGE);
}
END_TEST

START_TEST(a_check_that_cannot_start_spoils_nothing)
{
    setenv("ONNXOPT_ONNXRUNTIME", ".", 1);
    onnxopt_model *model = model_of(source);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "simplify");
    onnxopt_pipeline_check(pipeline, true);
    ck_assert_int_eq(onnxopt_pipeline_check_tolerance(pipeline, NAN, 0), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_ERROR_IO);
    expect_error(ONNXOPT_ERROR_IO, "needs the onnxruntime library");
    ck_assert_ptr_null(onnxopt_pipeline_check_result(pipeline));
    onnxopt_pipeline_check(pipeline, false);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
}
END_TEST

START_TEST(refuses_what_is_missing_or_foreign)
{
    onnxopt_pipeline *none = onnxopt_pipeline_new(api, "simplfy");
    onnxopt_pipeline_verify_each(none, true);
    onnxopt_pipeline_check(none, true);
    ck_assert(onnxopt_pipeline_explain(none, "a") && onnxopt_pipeline_run(none, model_of(source)));
    ck_assert(!onnxopt_pipeline_report(none) && !onnxopt_pipeline_report_json(none));
    expect_error(ONNXOPT_ERROR_USAGE, "simplfy");

    onnxopt_context *other = onnxopt_context_new();
    ck_assert(onnxopt_pipeline_run(onnxopt_pipeline_new(other, "dce"), model_of(source)));
    expect_error(ONNXOPT_ERROR_USAGE, "different contexts");
    onnxopt_context_free(other);
}
END_TEST

START_TEST(writes_each_format)
{
    onnxopt_model *model = model_of(source);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "cse,dce");
    ck_assert_ptr_null(strstr(written(model, ONNXOPT_FORMAT_HTML).data, "[[\"input\","));
    onnxopt_pipeline_record_stages(pipeline, true);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
    const char *page = written(model, ONNXOPT_FORMAT_HTML).data;
    assert_contains(page, "[[\"input\",");
    assert_contains(page, "[[\"dce\",");
    assert_contains(written(model, ONNXOPT_FORMAT_DOT).data, "digraph");

    size_t size = 0;
    const void *saved =
        onnxopt_save_memory(model_of(written(model, ONNXOPT_FORMAT_TEXT).data), &size);
    oo_bytes binary = written(model, ONNXOPT_FORMAT_BINARY);
    ck_assert(binary.size == size && memcmp(binary.data, saved, size) == 0);
}
END_TEST

static bool answer(void *given, const void *data, size_t size)
{
    ck_assert(data && size);
    return *(bool *)given;
}

START_TEST(a_writer_hears_of_abbreviation_and_can_stop)
{
    onnxopt_model *model = model_of(source);
    bool abbreviated = true;
    onnxopt_write(model, ONNXOPT_FORMAT_SHORT_TEXT, answer, &(bool){true}, &abbreviated);
    ck_assert(!abbreviated);
    onnxopt_builder *builder = onnxopt_build_at_end(onnxopt_model_graph(model));
    static const float zeros[65];
    onnxopt_add_output(onnxopt_build_constant(builder, 1, &(int64_t){65}, 1, zeros, sizeof zeros),
                       "z");
    onnxopt_write(model, ONNXOPT_FORMAT_SHORT_TEXT, answer, &(bool){true}, &abbreviated);
    ck_assert(abbreviated);

    ck_assert(onnxopt_write(model, ONNXOPT_FORMAT_TEXT, answer, &(bool){false}, NULL));
    expect_error(ONNXOPT_ERROR_IO, "stopped by the writer");
    ck_assert(onnxopt_write(model, (onnxopt_format)7, answer, NULL, NULL));
    expect_error(ONNXOPT_ERROR_USAGE, "no format 7");
}
END_TEST

START_TEST(a_stream_must_not_lead_into_an_input)
{
    write_file("in", source);
    int descriptor = open("in", O_WRONLY | O_APPEND);
    ck_assert_int_eq(onnxopt_protect_inputs(api, descriptor, "mine"), ONNXOPT_OK);
    ck_assert_ptr_nonnull(onnxopt_load(api, "in"));
    ck_assert(onnxopt_protect_inputs(api, descriptor, "mine"));
    expect_error(ONNXOPT_ERROR_IO, "would overwrite \"mine\"");
    ck_assert(close(descriptor) == 0 && unlink("in") == 0);
}
END_TEST

Suite *test_suite(void)
{
    return API_SUITE_OF("api_pipeline", a_report_is_of_the_latest_run, explains_a_rule,
                        a_handler_sees_each_pass_of_its_own_pipeline, a_failed_run_writes_nothing,
                        a_failure_that_a_handler_survives_spares_the_outputs,
                        outputs_can_be_discarded, a_check_that_cannot_start_spoils_nothing,
                        refuses_what_is_missing_or_foreign, writes_each_format,
                        a_writer_hears_of_abbreviation_and_can_stop,
                        a_stream_must_not_lead_into_an_input);
}
