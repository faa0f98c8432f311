#include "io/io.h"
#include "io/text/text.h"
#include "tests/unit/support.h"

#define HEADER "<ir_version: 10, opset_import: [\"\" : 21]>\n"

/* Every construct, as the printer writes it. */
static const char *const canonical[] = {
    HEADER "g (float[N,3] x, float[3] w = {1.0, -0.0, 1e-05}) => (float[] y) {\n"
           "  [first] a, \"\" = Dropout (x)  #@ doc(\"d\") meta(\"k\" : \"v\")\n"
           "  y = com.acme.Op:fast <f = -inf, s = \"a\\\"b\", e: ints = []> (a, \"\", w)\n"
           "}\n",

    HEADER "g (\n"
           "  float[\"16*n\",3] x,  #@ doc(\"input\")\n"
           "  bool \"float\"\n"
           ") => (seq(map(int64, float)) y)\n"
           "<\n"
           "  float[2] w = {1e-45, nan},  #@= float[2] w = {1e-45, nan(1)}, tensor(doc(\"t\"))\n"
           "  float[2] w  #@ ,\n"
           "  #@ s = sparse([4], float[1] s {2.0}, int64[1] {3})\n"
           ">\n"
           "{\n"
           "  y = If (\"float\") <\n"
           "    then_branch = _inf () => (r) {  #@= then_branch = \"inf\" () => (r) {\n"
           "      r = Neg (x)\n"
           "    }  #@ ,\n"
           "    #@ more: tensors = [int4[3] {33, 3}, string {\"a\"}]\n"
           "  >\n"
           "}\n",

    HEADER "g (float x) => (float y) {\n"
           "  y = \"a-b\".F <k = 2> (x)\n"
           "}\n"
           "<domain: \"a-b\", opset_import: [\"\" : 21]>\n"
           "F <k, alpha = 0.5> (x) => (y) {\n"
           "  y = Elu <alpha: float = @alpha> (x)\n"
           "}\n",
};

static void append_to_buffer(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

static oo_model *parse(const char *text)
{
    /* The byte after the text must never be read. */
    return oo_parse_text(test_ctx, oo_format(test_ctx->arena, "%s@", text), strlen(text), "t",
                         oo_data_folder_new(test_ctx, NULL, NULL));
}

static void parse_only(void *text)
{
    parse(text);
}

static const char *reprinted(const char *text)
{
    oo_buffer out = {.arena = test_ctx->arena};
    oo_print_model(parse(text), (oo_sink){append_to_buffer, &out}, true);
    return oo_buffer_text(&out);
}

PROTECTED_TEST(printed_text_is_a_fixed_point)
{
    for (int i = 0; i < OO_COUNT(canonical); i++)
        ck_assert_str_eq(reprinted(canonical[i]), canonical[i]);
}

PROTECTED_TEST(line_endings_and_a_byte_order_mark_change_nothing)
{
    for (int i = 0; i < OO_COUNT(canonical); i++) {
        oo_buffer text = {.arena = test_ctx->arena};
        oo_append_text(&text, "\xef\xbb\xbf");
        for (const char *at = canonical[i]; *at; at++) {
            oo_append(&text, "\r", *at == '\n');
            oo_append(&text, at, 1);
        }
        ck_assert_str_eq(reprinted(oo_buffer_text(&text)), canonical[i]);
    }
}

PROTECTED_TEST(what_people_write_is_understood)
{
    const char *text = reprinted(HEADER "g (float[a + b, \"N\", max(a,2)*3] x,) => (y) # note\n"
                                        "<float16[2] h = {0.5, 15360}>\n"
                                        "{ , y = a.Op (x, , h) <v = [1, .5], f: float = 1> }");
    assert_contains(text, "g (float[\"a + b\",N,\"max(a,2)*3\"] x");
    assert_contains(text, "float16[2] h = {14336, 15360}");
    assert_contains(text, "\"\", y = a.Op <v = [1.0, 0.5], f = 1.0> (x, \"\", h)");
}

START_TEST(a_cut_anywhere_is_called_truncated)
{
    const char *text = canonical[1];
    for (size_t size = 0; size < strlen(text) - 1; size++)
        expect_failure(parse_only, oo_memdup(test_ctx->arena, text, size), OO_ERROR_MODEL,
                       "truncated");
}
END_TEST

START_TEST(an_error_has_its_place_and_line)
{
    char text[] = HEADER "g (float x) => (float y) {\n  y = Add (x, z) # \x1b\n}\n";
    expect_failure(parse_only, text, OO_ERROR_MODEL, "\"z\"");
    ck_assert_str_eq(test_ctx->error.file, "t");
    ck_assert_int_eq(test_ctx->error.line, 3);
    ck_assert_int_eq(test_ctx->error.column, 15);
    ck_assert_str_eq(test_ctx->error.source_line, "  y = Add (x, z) # ?");
}
END_TEST

static void parse_nested(void *opening)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_text(&text, HEADER "g () => () { = Op <a = ");
    for (int i = 0; i < 10000; i++)
        oo_append_text(&text, opening);
    parse(oo_buffer_text(&text));
}

START_TEST(nesting_has_a_limit)
{
    expect_failure(parse_nested, (char[]){"seq("}, OO_ERROR_LIMIT, "limit");
    expect_failure(parse_nested, (char[]){"g () => () { = Op <a = "}, OO_ERROR_LIMIT, "limit");
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("text", printed_text_is_a_fixed_point,
                    line_endings_and_a_byte_order_mark_change_nothing,
                    what_people_write_is_understood, a_cut_anywhere_is_called_truncated,
                    an_error_has_its_place_and_line, nesting_has_a_limit);
}
