/* Choosing a target through the public API, and the file of initial values. */
#include "api/api.h"
#include "patterns/rule.h"
#include "tests/unit/api_fixture.h"

#include <sys/stat.h>
#include <unistd.h>

static const char model_text[] = "<ir_version: 10, opset_import: [\"\" : 18]>"
                                 "g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1,2,3,4}> {"
                                 "  h = MatMul (x, w)"
                                 "  y = Neg (h)"
                                 "}";
static const char acme[] = "target acme { has defaults_cannot_be_fed lacks Neg where rank(x) == 2 }"
                           "rule by_product exact { Neg(x) => x * -1 }";

static bool has_text(onnxopt_model *model, const char *words)
{
    return strstr(written(model, ONNXOPT_FORMAT_SHORT_TEXT).data, words) != NULL;
}

static onnxopt_model *joint_for_acme(void)
{
    ck_assert_int_eq(onnxopt_set_target_text(api, "acme", acme), ONNXOPT_OK);
    onnxopt_model *model = model_of(model_text);
    ck_assert_int_eq(onnxopt_run(model, "joint"), ONNXOPT_OK);
    return model;
}

START_TEST(every_later_pipeline_ends_in_legalize)
{
    onnxopt_model *model = model_of(model_text);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(api, "none");
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
    ck_assert(has_text(model, "Neg"));
    ck_assert_int_eq(onnxopt_set_target_text(api, "acme", acme), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_pipeline_run(pipeline, model), ONNXOPT_OK);
    ck_assert(!has_text(model, "Neg"));

    model = model_of(model_text);
    ck_assert_int_eq(onnxopt_run(model, "dce"), ONNXOPT_OK);
    ck_assert(!has_text(model, "Neg"));
}
END_TEST

START_TEST(the_text_need_not_last)
{
    char text[] = "target few { supports Neg supports MatMul where rank(a) == 3 }", name[] = "few";
    ck_assert_int_eq(onnxopt_set_target_text(api, name, text), ONNXOPT_OK);
    memset(text, '?', sizeof text - 1);
    memset(name, '?', sizeof name - 1);
    ck_assert_int_eq(onnxopt_run(model_of(model_text), "none"), ONNXOPT_ERROR_PASS);
    expect_error(ONNXOPT_ERROR_PASS, "1 node is not supported by few");
    assert_contains(onnxopt_error(api)->why, "rank(a) == 3");
}
END_TEST

START_TEST(misuse_is_refused)
{
    ck_assert_int_eq(onnxopt_set_target(NULL, "tract"), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_set_target_text(NULL, "acme", acme), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_begin_dry_run(NULL), ONNXOPT_ERROR_USAGE);
    ck_assert_ptr_null(onnxopt_describe_target(NULL, 0));
    ck_assert_ptr_null(onnxopt_saved_initial_values(NULL));
    ck_assert_int_eq(onnxopt_set_target(api, NULL), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_set_target_text(api, NULL, acme), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_set_target_text(api, "acme", NULL), ONNXOPT_ERROR_USAGE);
    ck_assert_int_eq(onnxopt_set_target(api, "default"), ONNXOPT_ERROR_USAGE);
    expect_error(ONNXOPT_ERROR_USAGE, "unknown target");
    ck_assert_int_eq(onnxopt_set_target(api, "onnxruntime"), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_set_target_text(api, "acme", acme), ONNXOPT_ERROR_USAGE);
    expect_error(ONNXOPT_ERROR_USAGE, "has a target already");
}
END_TEST

START_TEST(a_target_that_failed_leaves_no_rule_to_the_next)
{
    static const char broken[] = "rule wrong exact { MatMul(x, w) => x } target broken {";
    ck_assert_int_eq(onnxopt_set_target_text(api, "broken", broken), ONNXOPT_ERROR_MODEL);
    ck_assert_int_eq(onnxopt_set_target_text(api, "bare", "target bare {}"), ONNXOPT_OK);
    onnxopt_model *model = model_of(model_text);
    ck_assert_int_eq(onnxopt_run(model, "none"), ONNXOPT_OK);
    ck_assert(has_text(model, "MatMul"));
}
END_TEST

START_TEST(each_built_in_target_is_listed_and_can_be_chosen)
{
    int rules = oo_ruleset_all(api->session->rules)->count;
    size_t count = 0;
    for (const onnxopt_target_info *info; (info = onnxopt_describe_target(api, count)); count++) {
        ck_assert(7 <= info->first_opset && info->first_opset <= info->last_opset);
        ck_assert_int_le(info->last_opset, OO_NEWEST_OPSET);
        onnxopt_context *other = onnxopt_context_new();
        ck_assert_int_eq(onnxopt_set_target(other, info->name), ONNXOPT_OK);
        onnxopt_context_free(other);
    }
    ck_assert_uint_ge(count, 5);
    ck_assert_ptr_null(onnxopt_error(api));
    ck_assert_int_eq(oo_ruleset_all(api->session->rules)->count, rules);
}
END_TEST

START_TEST(saving_tells_of_the_values_and_leaves_the_model_whole)
{
    onnxopt_model *model = joint_for_acme();
    ck_assert_ptr_null(onnxopt_saved_initial_values(model));
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(onnxopt_save(model, "j.onnx"), ONNXOPT_OK);
        const onnxopt_initial_values *values = onnxopt_saved_initial_values(model);
        ck_assert_str_eq(values->path, "j.onnx.safetensors");
        ck_assert(values->count == 1 && values->carried == 0 && values->missing == 0);
        ck_assert(has_text(model, "{1.0, 2.0, 3.0, 4.0}"));
    }
    onnxopt_model *loaded = onnxopt_load(api, "j.onnx");
    ck_assert(!has_text(loaded, "{1.0, 2.0, 3.0, 4.0}"));
    ck_assert_int_eq(onnxopt_run(loaded, "optimizer(kind=sgd)"), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_save(loaded, "j.onnx"), ONNXOPT_OK);
    ck_assert_uint_eq(onnxopt_saved_initial_values(loaded)->carried, 1);
    ck_assert(unlink("j.onnx") == 0 && unlink("j.onnx.safetensors") == 0);
}
END_TEST

START_TEST(a_save_that_fails_loses_no_value)
{
    onnxopt_model *model = joint_for_acme();
    ck_assert_ptr_null(onnxopt_save_memory(model, NULL));
    expect_error(ONNXOPT_ERROR_USAGE, "can only be saved to a file");
    ck_assert_int_eq(mkdir("j.onnx", 0700), 0);
    ck_assert_int_eq(onnxopt_save(model, "j.onnx"), ONNXOPT_ERROR_IO);
    ck_assert_ptr_null(onnxopt_saved_initial_values(model));
    ck_assert(has_text(model, "{1.0, 2.0, 3.0, 4.0}"));
    ck_assert_int_eq(rmdir("j.onnx"), 0);
}
END_TEST

START_TEST(a_dry_run_writes_nothing)
{
    onnxopt_model *model = joint_for_acme();
    ck_assert_int_eq(onnxopt_begin_dry_run(api), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_run(model, "strip-weights(file=w),bind-weights(file=w)"), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_save(model, "j.onnx"), ONNXOPT_OK);
    ck_assert_int_eq(onnxopt_commit_outputs(api), ONNXOPT_OK);
    ck_assert_int_ne(access("j.onnx", F_OK), 0);
}
END_TEST

Suite *test_suite(void)
{
    return API_SUITE_OF("api targets", every_later_pipeline_ends_in_legalize,
                        the_text_need_not_last, misuse_is_refused,
                        a_target_that_failed_leaves_no_rule_to_the_next,
                        each_built_in_target_is_listed_and_can_be_chosen,
                        saving_tells_of_the_values_and_leaves_the_model_whole,
                        a_save_that_fails_loses_no_value, a_dry_run_writes_nothing);
}
