#include <math.h>
#include <pthread.h>

#include "base/buffer.h"
#include "base/json.h"
#include "tests/unit/support.h"

static bool parses(const char *text)
{
    oo_json json;
    bool parsed = oo_json_parse(&json, test_ctx, text, strlen(text));
    if (parsed)
        oo_json_close(&json);
    return parsed;
}

PROTECTED_TEST(values_have_one_spelling)
{
    static const double numbers[] = {8, 0.1, 1e-5, 1e15, -0.0, 1.0 / 3, INFINITY, NAN};
    oo_json json;
    oo_json_value *root = oo_json_open(&json, test_ctx);
    oo_json_value *list = oo_json_add_array(&json, root, "n");
    for (int i = 0; i < OO_COUNT(numbers); i++)
        oo_json_add_number(&json, list, NULL, numbers[i]);
    oo_json_add_int(&json, list, NULL, INT64_MAX);
    oo_json_add_string(&json, root, "\xff", "a/\"\\\n\x1b\xc3\xa9");
    oo_json_add_string(&json, root, "\\xff", NULL);
    ck_assert_str_eq(oo_json_text(test_ctx->arena, root),
                     "{\"n\":[8,0.1,1e-05,1e+15,-0,0.33333333333333331,null,null,"
                     "9223372036854775807],"
                     "\"\\\\xff\":\"a/\\\"\\\\\\n\\u001b\xc3\xa9\",\"\\\\xff\":null}");
    oo_json_close(&json);
}

PROTECTED_TEST(only_one_whole_value_parses)
{
    static const char *const good[] = {"{}",
                                       " {\"a\":[1,{}]} \n",
                                       "12",
                                       "\"\\uD83d\\uDE00\\ud7ff\\\\ud800\"",
                                       "\xEF\xBB\xBF{}",
                                       "\"it's }\\\"\""};
    static const char *const bad[] = {"",
                                      "{",
                                      "{} {}",
                                      "{}x",
                                      "[1,]",
                                      "{'a':1}",
                                      "{\"a\":\"",
                                      "\"a\\",
                                      "[1] /* */",
                                      "{\"a\"}",
                                      "{} \"a",
                                      "{} tru",
                                      "\"\\ud800\"",
                                      "\"\\uDC00\\uDC00\"",
                                      "\"\\udbff\\u0041\""};
    for (int i = 0; i < OO_COUNT(good); i++)
        ck_assert_msg(parses(good[i]), "%s", good[i]);
    for (int i = 0; i < OO_COUNT(bad); i++)
        ck_assert_msg(!parses(bad[i]), "%s", bad[i]);
}

PROTECTED_TEST(integers_are_exact_or_refused)
{
    static const char text[] =
        "[9007199254740991, 2.0, 9007199254740993, 1e30, 0.5, \"1\", true, null]";
    oo_json json;
    const oo_json_value *list = oo_json_parse(&json, test_ctx, text, sizeof text - 1);
    int64_t value = 0;
    ck_assert(oo_json_is_int(oo_json_item(list, 0), &value) && value == 9007199254740991);
    ck_assert(oo_json_is_int(oo_json_item(list, 1), &value) && value == 2);
    for (int i = 2; i <= oo_json_count(list); i++)
        ck_assert(!oo_json_is_int(oo_json_item(list, i), &value));
    oo_json_close(&json);
}

PROTECTED_TEST(members_with_one_name_are_all_kept)
{
    static const char text[] = "{\"a\":\"first\",\"b\":[null,true,{}],\"\\u0061\":\"\xff\"}";
    oo_json json;
    const oo_json_value *root = oo_json_parse(&json, test_ctx, text, sizeof text - 1);
    ck_assert_pstr_eq(oo_json_get_string(root, "a"), "first");
    ck_assert_str_eq(oo_json_text(test_ctx->arena, root),
                     "{\"a\":\"first\",\"b\":[null,true,{}],\"a\":\"\xff\"}");
    oo_json_close(&json);
}

typedef struct {
    oo_ctx *ctx;
    const char *text;
} trial;

static void read_and_write(void *argument)
{
    trial *t = argument;
    oo_json json;
    const oo_json_value *root = oo_json_parse(&json, t->ctx, t->text, strlen(t->text));
    ck_assert(root && !strcmp(oo_json_text(t->ctx->arena, root), t->text));
    oo_json_close(&json);
}

/* The string outgrows yajl's buffer several times, so that some failures unwind through yajl. */
PROTECTED_TEST(a_long_string_comes_back_or_memory_runs_out)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_text(&text, "\"");
    for (int i = 0; i < 5000; i++)
        oo_appendf(&text, "%05dA\\u001f\\\\u001F\\n", i);
    oo_append_text(&text, "\"");
    oo_status status = OO_ERROR_MEMORY;
    for (int failing = 0; status == OO_ERROR_MEMORY; failing++) {
        budget left = {.until_failure = failing};
        trial t = {oo_ctx_new(&(oo_allocator){allocate_within, release_within, &left}),
                   oo_buffer_text(&text)};
        if (!t.ctx)
            continue;
        status = oo_protect(t.ctx, read_and_write, &t);
        oo_ctx_free(t.ctx);
        ck_assert_int_eq(status, left.until_failure < 0 ? OO_ERROR_MEMORY : OO_OK);
        ck_assert_int_eq(left.live, 0);
    }
}

static bool nesting_parses(int depth)
{
    oo_buffer text = {.arena = test_ctx->arena};
    for (int i = 0; i <= 2 * depth; i++)
        oo_append_text(&text, i < depth ? "[" : i == depth ? "1" : "]");
    return parses(oo_buffer_text(&text));
}

static void try_nestings(void *unused)
{
    (void)unused;
    ck_assert(nesting_parses(64));
    ck_assert(!nesting_parses(65));
    ck_assert(!nesting_parses(100000));
}

static void *nest_in_thread(void *unused)
{
    expect_success(try_nestings, unused);
    return NULL;
}

START_TEST(deep_nesting_is_refused_on_a_small_stack)
{
    pthread_attr_t small;
    pthread_t thread;
    ck_assert(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 128 << 10));
    ck_assert(!pthread_create(&thread, &small, nest_in_thread, NULL));
    ck_assert(!pthread_join(thread, NULL) && !pthread_attr_destroy(&small));
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("json", values_have_one_spelling, only_one_whole_value_parses,
                    integers_are_exact_or_refused, members_with_one_name_are_all_kept,
                    a_long_string_comes_back_or_memory_runs_out,
                    deep_nesting_is_refused_on_a_small_stack);
}
