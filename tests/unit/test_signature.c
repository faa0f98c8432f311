#include "ir/graph/signature.h"
#include "tests/unit/support.h"

/* Inputs w and x, and w again as the output. */
static oo_model *model_signed(const char *text)
{
    oo_model *model = oo_model_new(test_ctx);
    oo_add_output(model->graph, oo_add_input(model->graph, "w", NULL), NULL);
    oo_add_input(model->graph, "x", NULL);
    if (text)
        model->notes = oo_notes_with(test_ctx, NULL, OO_SIGNATURE_KEY, text);
    oo_signature_read(model);
    return model;
}

static const char *written(oo_model *model)
{
    oo_signature_write(model);
    return oo_notes_get(model->notes, OO_SIGNATURE_KEY);
}

PROTECTED_TEST(a_true_signature_keeps_its_text)
{
    const char *text = "{ \"version\": 1, \"inputs\": [{\"name\": \"w\", \"kind\": \"buffer\"},"
                       "{\"name\": \"x\", \"kind\": \"user_input\"}], \"outputs\": [{\"name\": "
                       "\"w\", \"kind\": \"buffer_mutation\", \"target\": \"w\"}]}";
    oo_model *model = model_signed(text);
    ck_assert_int_eq(model->graph->inputs.items[0]->input->role, OO_ROLE_BUFFER);
    ck_assert_str_eq(model->graph->outputs.items[0]->info.target, "w");
    ck_assert_str_eq(written(model), text);
    ck_assert_ptr_null(written(model_signed(NULL)));
}

PROTECTED_TEST(a_stale_signature_is_mended)
{
    oo_model *model = model_signed("{\"version\":1,\"outputs\":[],\"inputs\":[{\"name\":\"gone\","
                                   "\"kind\":\"seed\"},{\"name\":\"w\",\"kind\":\"parameter\"}]}");
    ck_assert_str_eq(written(model),
                     "{\"version\":1,\"inputs\":[{\"name\":\"w\",\"kind\":\"parameter\",\"target\":"
                     "null},{\"name\":\"x\",\"kind\":\"user_input\",\"target\":null}],\"outputs\":"
                     "[{\"name\":\"w\",\"kind\":\"user_output\",\"target\":null}]}");
}

PROTECTED_TEST(names_that_are_not_utf8_survive)
{
    oo_model *model = model_signed(NULL);
    oo_value *input = model->graph->inputs.items[1];
    input->name = "\xc3\xa9\xff\"";
    *input->input = (oo_info){.role = OO_ROLE_SEED, .target = input->name};
    model->has_signature = true;
    assert_contains(written(model), "\"\xc3\xa9\\\\xff\\\"\"");
    *input->input = (oo_info){0};
    oo_signature_read(model);
    ck_assert_int_eq(input->input->role, OO_ROLE_SEED);
    ck_assert_str_eq(input->input->target, input->name);
}

static void read_text(void *text)
{
    model_signed(text);
}

START_TEST(bad_signatures_are_errors)
{
    expect_failure(read_text, "{\"version\":2}", OO_ERROR_MODEL, "newer");
    expect_failure(read_text, "{\"version\":1} x", OO_ERROR_MODEL, "malformed");
    expect_failure(read_text, "[1]", OO_ERROR_MODEL, "malformed");
    expect_failure(read_text,
                   "{\"version\":1,\"inputs\":[{\"name\":\"w\",\"kind\":\"loss_output\"}]}",
                   OO_ERROR_MODEL, "malformed");
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("signature", a_true_signature_keeps_its_text, a_stale_signature_is_mended,
                    names_that_are_not_utf8_survive, bad_signatures_are_errors);
}
