#include "tests/unit/support.h"
#include "io/io.h"
#include "ir/infer/infer.h"

#include <stdlib.h>

oo_ctx *test_ctx;

static void open_context(void)
{
    test_ctx = oo_ctx_new(NULL);
    ck_assert_ptr_nonnull(test_ctx);
}

static void close_context(void)
{
    oo_ctx_free(test_ctx);
    test_ctx = NULL;
}

static TCase *add_group(Suite *suite, const char *name)
{
    TCase *group = tcase_create(name);
    tcase_add_checked_fixture(group, open_context, close_context);
    suite_add_tcase(suite, group);
    return group;
}

Suite *suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *group = add_group(suite, name);
    for (; *tests; tests++)
        tcase_add_test(group, *tests);
    return suite;
}

void add_table_test(Suite *suite, const TTest *test, int rows)
{
    tcase_add_loop_test(add_group(suite, test->name), test, 0, rows);
}

void expect_success(void (*body)(void *), void *argument)
{
    if (oo_protect(test_ctx, body, argument) != OO_OK)
        ck_abort_msg("unexpected error: %s", test_ctx->error.message);
}

void expect_failure(void (*body)(void *), void *argument, oo_status status, const char *words)
{
    oo_status got = oo_protect(test_ctx, body, argument);
    ck_assert_msg(got != OO_OK, "succeeded, but should have failed with: %s", words);
    assert_contains(test_ctx->error.message, words);
    ck_assert_msg(got == status, "status %d, not %d: %s", got, status, test_ctx->error.message);
}

void check_contains(const char *text, const char *words, const char *file, int line)
{
    ck_assert_msg(text && strstr(text, words), "%s:%d: \"%s\" is not in: %.2000s", file, line,
                  words, text ? text : "(null)");
}

oo_model *inferred(const char *graph)
{
    const char *text =
        oo_format(test_ctx->arena, "%s %s",
                  "<ir_version: 10, opset_import: [\"\" : 21, \"acme\" : 1]>", graph);
    oo_model *model = oo_load_memory(test_ctx, text, strlen(text), "test", NULL);
    oo_infer_model(model);
    return model;
}

void *allocate_within(void *user, size_t size)
{
    budget *left = user;
    if (left->until_failure-- == 0)
        return NULL;
    left->live++;
    return malloc(size);
}

void release_within(void *user, void *block)
{
    ((budget *)user)->live--;
    free(block);
}
