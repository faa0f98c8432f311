#include "tests/unit/api_fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"

onnxopt_context *api;
static char *folder;

static void set_up(void)
{
    api = onnxopt_context_new();
    test_ctx = oo_ctx_new(NULL);
    folder = strdup("/tmp/onnxopt-test-XXXXXX");
    ck_assert(api && test_ctx && mkdtemp(folder) && chdir(folder) == 0);
}

static void tear_down(void)
{
    onnxopt_context_free(api);
    oo_ctx_free(test_ctx);
    ck_assert_msg(chdir("/") == 0 && rmdir(folder) == 0, "a file is left in %s", folder);
    free(folder);
}

Suite *api_suite_of(const char *name, const TTest *const *tests)
{
    TCase *group = tcase_create(name);
    tcase_add_checked_fixture(group, set_up, tear_down);
    while (*tests)
        tcase_add_test(group, *tests++);
    Suite *suite = suite_create(name);
    suite_add_tcase(suite, group);
    return suite;
}

onnxopt_model *model_of(const char *text)
{
    onnxopt_model *model = onnxopt_load_memory(api, text, strlen(text), NULL);
    ck_assert_msg(model, "%s", onnxopt_error(api)->message);
    return model;
}

static bool append(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
    return true;
}

oo_bytes written(onnxopt_model *model, onnxopt_format format)
{
    oo_buffer text = {.arena = test_ctx->arena};
    ck_assert_int_eq(onnxopt_write(model, format, append, &text, NULL), ONNXOPT_OK);
    return (oo_bytes){oo_buffer_text(&text), text.size};
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

void expect_error(onnxopt_status status, const char *words)
{
    ck_assert_ptr_nonnull(onnxopt_error(api));
    assert_contains(onnxopt_error(api)->message, words);
    ck_assert_int_eq(onnxopt_error(api)->status, status);
}
