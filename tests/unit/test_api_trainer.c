/* What a trainer and a fit refuse before they need a runtime. */
#include "include/onnxopt/fit.h"
#include "tests/unit/api_fixture.h"

#include <math.h>
#include <stdlib.h>

static const char linear[] =
    "<ir_version: 10, opset_import: [\"\" : 18]>"
    "g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1,2,3,4}> { y = MatMul (x, w) }";

static onnxopt_trainer *trainer_after(const char *pipeline)
{
    ck_assert_int_eq(setenv("ONNXOPT_ONNXRUNTIME", "./absent.so", 1), 0);
    return onnxopt_trainer_new(model_of(linear), onnxopt_pipeline_new(api, pipeline));
}

static onnxopt_trainer *new_trainer(void)
{
    onnxopt_trainer *trainer = trainer_after("loss(kind=mse),joint,optimizer(kind=adam)");
    ck_assert_ptr_nonnull(trainer);
    return trainer;
}

static void expect_usage(bool failed, const char *words)
{
    ck_assert(failed);
    expect_error(ONNXOPT_ERROR_USAGE, words);
}

START_TEST(a_missing_handle_fails_each_call)
{
    ck_assert(!onnxopt_trainer_new(NULL, onnxopt_pipeline_new(api, "none")));
    ck_assert(!onnxopt_trainer_new(model_of(linear), NULL));
    ck_assert(onnxopt_trainer_set_threads(NULL, 1) && onnxopt_trainer_set_seed(NULL, 1));
    ck_assert(onnxopt_trainer_add_provider(NULL, "CPUExecutionProvider", NULL, 0));
    ck_assert(onnxopt_trainer_set_session_option(NULL, "key", "value"));
    ck_assert(onnxopt_trainer_return_outputs(NULL, false) && onnxopt_trainer_start(NULL));
    ck_assert(!onnxopt_trainer_step(NULL, NULL, 0) && !onnxopt_trainer_evaluate(NULL, NULL, 0));
    ck_assert(!onnxopt_trainer_get_state(NULL, "w") && onnxopt_trainer_set_state(NULL, NULL, 0));
    ck_assert(onnxopt_trainer_save(NULL, "a") && onnxopt_trainer_resume(NULL, "a", false));
    ck_assert(onnxopt_trainer_export(NULL, "a", NULL, NULL, 0));
    ck_assert(!onnxopt_fit_new(NULL, "a") && !onnxopt_fit_run(NULL));
    ck_assert(onnxopt_fit_feed(NULL, "a", "b") && onnxopt_fit_set_log(NULL, "a"));
    ck_assert(onnxopt_fit_set_output(NULL, "a", NULL, NULL));
    onnxopt_fit_set_length(NULL, 1, 1);
    onnxopt_fit_on_event(NULL, NULL, NULL);
}
END_TEST

START_TEST(a_trainer_needs_a_step_of_its_own_context)
{
    ck_assert(!trainer_after("loss(kind=mse),joint"));
    expect_error(ONNXOPT_ERROR_PASS, "not a training step");
    ck_assert(!trainer_after("loss(kind=mse),joint,optimizer(kind=sgd),strip-weights"));
    expect_error(ONNXOPT_ERROR_PASS, "\"w\" has no value");
    onnxopt_context *other = onnxopt_context_new();
    expect_usage(!onnxopt_trainer_new(model_of(linear), onnxopt_pipeline_new(other, "none")),
                 "different contexts");
    onnxopt_context_free(other);
}
END_TEST

START_TEST(wrong_arguments_are_refused)
{
    onnxopt_trainer *trainer = new_trainer();
    const char *const texts[] = {"key", NULL};
    expect_usage(onnxopt_trainer_set_threads(trainer, -1), "threads");
    expect_usage(onnxopt_trainer_add_provider(trainer, "P", texts, 1), "keys and values");
    expect_usage(onnxopt_trainer_add_provider(trainer, "P", NULL, 2), "keys and values");
    expect_usage(onnxopt_trainer_add_provider(trainer, "P", texts, 2), "NULL");
    expect_usage(onnxopt_trainer_set_session_option(trainer, "key", NULL), "NULL");
    expect_usage(!onnxopt_trainer_get_state(trainer, "v"), "no \"v\"");
    expect_usage(!onnxopt_trainer_get_state(trainer, NULL), "NULL");
    expect_usage(onnxopt_trainer_save(trainer, NULL), "NULL");
    expect_usage(onnxopt_trainer_resume(trainer, NULL, false), "NULL");
    expect_usage(onnxopt_trainer_export(trainer, "out.onnx", NULL, NULL, 1), "NULL");
    expect_usage(!onnxopt_fit_new(trainer, NULL), "path");
}
END_TEST

START_TEST(malformed_arrays_are_refused)
{
    onnxopt_trainer *trainer = new_trainer();
    const int64_t two[] = {2}, negative[] = {-2}, huge[] = {INT64_MAX, INT64_MAX};
    const float data[2] = {0};
    const onnxopt_array arrays[] = {
        {NULL, OO_FLOAT, two, 1, data},     {"x", OO_FLOAT, NULL, 1, data},
        {"x", OO_FLOAT, two, 1, NULL},      {"x", OO_STRING, two, 1, data},
        {"x", 1000, two, 1, data},          {"x", OO_FLOAT, two, SIZE_MAX, data},
        {"x", OO_FLOAT, negative, 1, data}, {"x", OO_FLOAT, huge, 2, data},
    };
    for (int i = 0; i < OO_COUNT(arrays); i++) {
        expect_usage(!onnxopt_trainer_step(trainer, &arrays[i], 1), "array");
        expect_usage(onnxopt_trainer_set_state(trainer, &arrays[i], 1), "array");
    }
    expect_usage(!onnxopt_trainer_evaluate(trainer, NULL, 1), "NULL");
}
END_TEST

START_TEST(a_failed_start_may_be_tried_again)
{
    onnxopt_trainer *trainer = new_trainer();
    for (int attempt = 0; attempt < 2; attempt++) {
        ck_assert(onnxopt_trainer_save(trainer, "state"));
        expect_error(ONNXOPT_ERROR_IO, "needs the onnxruntime library");
        ck_assert_int_eq(onnxopt_trainer_set_threads(trainer, 1), ONNXOPT_OK);
    }
}
END_TEST

START_TEST(nothing_is_exported_after_outputs_were_discarded)
{
    onnxopt_trainer *trainer = new_trainer();
    ck_assert_int_eq(onnxopt_begin_outputs(api), ONNXOPT_OK);
    expect_usage(!onnxopt_fit_run(onnxopt_fit_new(trainer, "data")), "onnxopt_begin_outputs");
    onnxopt_discard_outputs(api);
    expect_usage(onnxopt_trainer_export(trainer, "out.onnx", NULL, NULL, 0), "nothing is written");
}
END_TEST

START_TEST(a_fit_checks_its_settings_first)
{
    onnxopt_fit *fit = onnxopt_fit_new(new_trainer(), "data");
    onnxopt_fit_set_batch(fit, -1);
    expect_usage(!onnxopt_fit_run(fit), "batch size");
    onnxopt_fit_set_batch(fit, 0);
    onnxopt_fit_hold_out(fit, NAN);
    expect_usage(!onnxopt_fit_run(fit), "validation");
    onnxopt_fit_hold_out(fit, 0);
    onnxopt_fit_set_length(fit, INT64_MAX, 0);
    expect_usage(!onnxopt_fit_run(fit), "epochs");
    onnxopt_fit_set_length(fit, 0, 0);
    ck_assert_int_eq(onnxopt_fit_set_schedule(fit, "steep", 0), ONNXOPT_OK);
    expect_usage(!onnxopt_fit_run(fit), "\"steep\"");
    ck_assert_int_eq(onnxopt_fit_set_schedule(fit, NULL, 0), ONNXOPT_OK);
    ck_assert(!onnxopt_fit_run(fit));
    expect_error(ONNXOPT_ERROR_IO, "cannot open");
}
END_TEST

Suite *test_suite(void)
{
    return API_SUITE_OF("trainer", a_missing_handle_fails_each_call,
                        a_trainer_needs_a_step_of_its_own_context, wrong_arguments_are_refused,
                        malformed_arrays_are_refused, a_failed_start_may_be_tried_again,
                        nothing_is_exported_after_outputs_were_discarded,
                        a_fit_checks_its_settings_first);
}
