/* Descriptions of targets: their syntax, and what each entry of the default one controls.
 *
 * A model in tests/targets/cases names an ENTRY by how it starts, and a PIPELINE. Each WITH is text
 * that the result has only if the description has that entry, and each WITHOUT only if it has not.
 */
#include "base/buffer.h"
#include "io/io.h"
#include "passes/manager/pipeline.h"
#include "patterns/rule.h"
#include "targets/description.h"
#include "tests/unit/support.h"

#include <glob.h>
#include <stdio.h>

static glob_t cases;

static const char *read_text(const char *path)
{
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    oo_buffer text = {.arena = test_ctx->arena};
    char block[4096];
    while (!feof(file) && !ferror(file))
        oo_append(&text, block, fread(block, 1, sizeof block, file));
    fclose(file);
    return oo_buffer_text(&text);
}

static const oo_target *parse_target(const char *file, const char *text)
{
    return oo_parse_target(oo_ruleset_new(test_ctx), file, text);
}

static const char *default_description(void)
{
    return read_text(ONNXOPT_SOURCE_DIR "/targets/default.target");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* The text of the next `# KEY: text` from `*at` on, which moves past it; NULL if there is none. */
static const char *next_comment(const char **at, const char *key)
{
    const char *start = oo_format(test_ctx->arena, "# %s: ", key);
    const char *found = strstr(*at, start);
    if (!found)
        return NULL;
    *at = found + strlen(start);
    return oo_memdup(test_ctx->arena, *at, strcspn(*at, "\n"));
}

static const char *comment(const char *text, const char *key)
{
    const char *found = next_comment(&text, key);
    ck_assert_msg(found, "a case lacks its %s", key);
    return found;
}

/* An entry is indented by two spaces, and its further lines by more. */
static bool starts_entry(const char *line, const char *entry)
{
    return starts_with(line, "  ") && line[2] != ' ' && line[2] != '#' &&
           starts_with(line + 2, entry);
}

static const char *without(const char *description, const char *entry)
{
    oo_buffer rest = {.arena = test_ctx->arena};
    bool skipping = false;
    for (const char *line = description; *line; line = next_line(line)) {
        skipping = starts_entry(line, entry) || (skipping && starts_with(line, "   "));
        if (!skipping)
            oo_append(&rest, line, next_line(line) - line);
    }
    return oo_buffer_text(&rest);
}

static void append(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

/* The model that results, and what the passes report. No description means the default. */
static const char *outcome(const char *source, const char *description)
{
    test_ctx->target = description ? parse_target("test.target", description) : NULL;
    oo_session *session = oo_session_new(test_ctx);
    session->verify_each = true;
    oo_model *model = oo_load_memory(test_ctx, source, strlen(source), "case", NULL);
    oo_run_pipeline(session, oo_parse_pipeline(session, comment(source, "PIPELINE")), model);
    oo_buffer text = {.arena = test_ctx->arena};
    oo_print_model(model, (oo_sink){append, &text}, false);
    for (int i = 0; i < session->tally.reports.count; i++)
        oo_append_text(&text, session->tally.reports.items[i]);
    return oo_buffer_text(&text);
}

static int check_marks(const char *path, const char *key, const char *marked, const char *other)
{
    int count = 0;
    const char *at = read_text(path);
    for (const char *mark; (mark = next_comment(&at, key)); count++) {
        ck_assert_msg(strstr(marked, mark), "%s: %s \"%s\" is not in: %.2500s", path, key, mark,
                      marked);
        ck_assert_msg(!strstr(other, mark), "%s: %s \"%s\" is also in: %.2500s", path, key, mark,
                      other);
    }
    return count;
}

static void compare_outcomes(void *path)
{
    const char *source = read_text(path);
    const char *with = outcome(source, NULL);
    const char *plain = outcome(source, without(default_description(), comment(source, "ENTRY")));
    ck_assert_int_gt(
        check_marks(path, "WITH", with, plain) + check_marks(path, "WITHOUT", plain, with), 0);
}

START_TEST(an_entry_controls_its_workaround)
{
    expect_success(compare_outcomes, cases.gl_pathv[_i]);
}
END_TEST

PROTECTED_TEST(every_entry_has_a_case)
{
    const char *rest = default_description();
    for (size_t i = 0; i < cases.gl_pathc; i++)
        rest = without(rest, comment(read_text(cases.gl_pathv[i]), "ENTRY"));
    for (const char *line = rest; *line; line = next_line(line))
        ck_assert_msg(!starts_entry(line, ""), "no case for: %.60s", line);
}

PROTECTED_TEST(a_description_that_says_nothing_is_plain)
{
    test_ctx->target = parse_target("test.target", "target bare {}");
    for (int quirk = 0; quirk < OO_QUIRK_COUNT; quirk++)
        ck_assert(!oo_target_has(test_ctx, (oo_quirk)quirk));
    ck_assert(oo_target_supports(test_ctx, OO_OP_Cos, OO_DOUBLE, 7));
    ck_assert_int_eq(oo_target_tuning(test_ctx, OO_TUNING_conv_gradient_most_unrolled_taps), 0);
    ck_assert_ptr_null(oo_target_advice(test_ctx, OO_OCCASION_float16_input_with_default));
}

PROTECTED_TEST(conditions_all_hold_and_entries_are_alternatives)
{
    static const struct {
        oo_op op;
        oo_dtype dtype;
        int opset;
        bool supported;
    } questions[] = {
        {OO_OP_Add, OO_FLOAT, 13, true},     {OO_OP_Mul, OO_INT8, 18, true},
        {OO_OP_Mul, OO_FLOAT, 12, false},    {OO_OP_Mul, OO_FLOAT, 19, false},
        {OO_OP_Mul, OO_DOUBLE, 13, false},   {OO_OP_Mul, OO_UNDEFINED, 13, false},
        {OO_OP_Add, OO_DOUBLE, 7, true},     {OO_OP_Add, OO_DOUBLE, 8, false},
        {OO_OP_Cos, OO_DOUBLE, 7, false},    {OO_OP_Cos, OO_UNDEFINED, 7, true},
        {OO_OP_Cos, (oo_dtype)999, 7, true}, {OO_OP_Neg, OO_INT8, 7, true},
        {OO_OP_Neg, OO_INT16, 7, false},     {OO_OP_Neg, OO_INT32, 7, true},
        {OO_OP_Abs, OO_FLOAT, 7, false},
    };
    test_ctx->target =
        parse_target("test.target",
                     "target t {\n"
                     "  supports Add, Mul where dtype in [float, int8], opset >= 13, opset <= 18\n"
                     "  supports Add where dtype == double, opset == 7\n"
                     "  supports Cos where dtype != double\n"
                     "  supports Neg\n"
                     "  lacks Neg where dtype == int16\n"
                     "  lacks Neg where dtype == int32, rank(x) == 0\n"
                     "}");
    for (int i = 0; i < OO_COUNT(questions); i++)
        ck_assert_msg(oo_target_supports(test_ctx, questions[i].op, questions[i].dtype,
                                         questions[i].opset) == questions[i].supported,
                      "question %d", i);
}

typedef struct {
    char *text;
    int line, column;
    const char *message, *hint;
} mistake;

#define ENTRY(text) "target t {\n" text "\n}"

static const mistake description_mistakes[] = {
    {"", 1, 1, "describes no target", NULL},
    {"target {}", 1, 8, "expected the target's name", NULL},
    {"target t {\nhas resize_needs_images", 2, 24, "it may be truncated", NULL},
    {"target t {}\ntarget u {}", 2, 1, "only one target", NULL},
    {ENTRY("misses Cos"), 2, 1, "expected supports, lacks", NULL},
    {ENTRY("supports Conv where rank(q) == 4"), 2, 26, "unknown name \"q\"", NULL},
    {ENTRY("supports Conv where @groups == 1"), 2, 21, "unknown name", "@group"},
    {ENTRY("supports Conv, Relu where @group == 1"), 2, 27, "unknown name", NULL},
    {ENTRY("lacks Cos because"), 3, 1, "text in double quotes", NULL},
    {ENTRY("opsets 18 to 13"), 2, 8, "the opsets must include", NULL},
    {ENTRY("include \"other.target\""), 2, 9, "only a built-in target", NULL},
    {"import \"a.rules\" target t {}", 1, 8, "text from memory", NULL},
    {ENTRY("has resize_needs_image"), 2, 5, "unknown quirk", "resize_needs_images"},
    {ENTRY("has"), 3, 1, "expected the quirk's name", NULL},
    {ENTRY("has resize_needs_images\nhas resize_needs_images"), 3, 5, "is given twice", NULL},
    {ENTRY("supports Add, Mull"), 2, 15, "unknown operator \"Mull\"", "Mul"},
    {ENTRY("prefers Add where rank == 4"), 2, 19, "a condition on \"dtype\" or \"opset\"", NULL},
    {ENTRY("supports Add where dtype == flaot"), 2, 29, "unknown element type", "float"},
    {ENTRY("supports Add where dtype < float"), 2, 26, "\"==\", \"!=\" or \"in\"", NULL},
    {ENTRY("supports Add where dtype in [float int8]"), 2, 36, "expected \"]\"", NULL},
    {ENTRY("supports Add where opset != 9"), 2, 26, "\"==\", \">=\" or \"<=\"", NULL},
    {ENTRY("supports Add where opset >= 9, opset <= 8"), 2, 32, "contradicts", NULL},
    {ENTRY("supports Add where dtype == bool, dtype != bool"), 2, 35, "contradicts", NULL},
    {ENTRY("tune most_unrolled_taps = 1"), 2, 6, "unknown threshold",
     "conv_gradient_most_unrolled_taps"},
    {ENTRY("tune conv_gradient_most_unrolled_taps =\n-1"), 3, 1, "not negative", NULL},
    {ENTRY("tune conv_gradient_most_unrolled_taps =\n2147483648"), 3, 1, "above the limit", NULL},
    {ENTRY("tune conv_gradient_most_unrolled_taps = 0\ntune conv_gradient_most_unrolled_taps = 1"),
     3, 6, "is given twice", NULL},
    {ENTRY("advise always = \"x\""), 2, 8, "unknown occasion", NULL},
    {ENTRY("advise float16_input_with_default =\nx"), 3, 1, "text in double quotes", NULL},
    {ENTRY("advise float16_input_with_default = \"\"\nadvise float16_input_with_default = \"\""), 3,
     8, "is given twice", NULL},
};

#define CONDITION(text) "rule r exact { Neg(x) where\n" text " => x }"

static const mistake rule_mistakes[] = {
    {CONDITION("target_has(resize_needs_image)"), 2, 12, "unknown quirk", "resize_needs_images"},
    {CONDITION("target_has(1)"), 2, 12, "expected the quirk's name", NULL},
    {CONDITION("target_supports(Coss, float)"), 2, 17, "unknown operator", "Cos"},
    {CONDITION("target_supports(Cos)"), 2, 1, "takes 2 arguments, not 1", NULL},
};

static void parse_description(void *text)
{
    parse_target("mistaken", text);
}

static void parse_rules(void *text)
{
    oo_ruleset_parse(oo_ruleset_new(test_ctx), "mistaken", text, "test");
}

static void expect_mistake(void (*parse)(void *), mistake expected)
{
    expect_failure(parse, expected.text, OO_ERROR_MODEL, expected.message);
    ck_assert_str_eq(test_ctx->error.file, "mistaken");
    ck_assert_int_eq(test_ctx->error.line, expected.line);
    ck_assert_int_eq(test_ctx->error.column, expected.column);
    if (expected.hint)
        assert_contains(test_ctx->error.hint, expected.hint);
}

START_TEST(mistakes_in_a_description_are_located)
{
    expect_mistake(parse_description, description_mistakes[_i]);
}
END_TEST

START_TEST(the_names_that_a_rule_asks_for_are_checked)
{
    expect_mistake(parse_rules, rule_mistakes[_i]);
}
END_TEST

Suite *test_suite(void)
{
    (void)glob(ONNXOPT_SOURCE_DIR "/tests/targets/cases/*.onnxtxt", 0, NULL, &cases);
    Suite *suite =
        SUITE_OF("target", every_entry_has_a_case, a_description_that_says_nothing_is_plain,
                 conditions_all_hold_and_entries_are_alternatives);
    add_table_test(suite, an_entry_controls_its_workaround, (int)cases.gl_pathc);
    add_table_test(suite, mistakes_in_a_description_are_located, OO_COUNT(description_mistakes));
    add_table_test(suite, the_names_that_a_rule_asks_for_are_checked, OO_COUNT(rule_mistakes));
    return suite;
}
