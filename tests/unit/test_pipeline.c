/* The pipeline syntax, and what the manager does around a pass. */
#include "passes/manager/pipeline.h"
#include "tests/unit/support.h"

static int runs, edits_left, warnings;
static const char *selected;

/* Selects among four names, and edits the model while it may. */
static void run_probe(oo_run *run)
{
    static const char *const names[] = {"fc.weight", "fc.bias", "7", "a*"};
    bool chosen[OO_COUNT(names)] = {false};
    for (int i = 0; oo_argument_at(run, "name", i); i++)
        oo_select(run, oo_argument_at(run, "name", i), "input", names, OO_COUNT(names), chosen);
    selected = oo_format(run->ctx->arena, "%d%d%d%d", chosen[0], chosen[1], chosen[2], chosen[3]);
    runs++;
    if (edits_left-- > 0)
        run->model->edits++;
}

static const oo_option probe_options[] = {
    {"name", OO_OPTION_NAME, "", .repeats = true},
    {"kind", OO_OPTION_TEXT, "", .choices = "adam|adamw"},
    {"flag", OO_OPTION_BOOL, "", .repeats = false},
    {"axis", OO_OPTION_INT, "", .repeats = false},
    {"rate", OO_OPTION_NUMBER, "", .repeats = false},
    {0},
};
static const oo_option shape_options[] = {{"*", OO_OPTION_SHAPE, "", .required = true}, {0}};
static const oo_pass probe = {.name = "probe", .options = probe_options, .run = run_probe};
static const oo_pass shaped = {.name = "shaped", .options = shape_options, .run = run_probe};

static oo_session *new_session(void)
{
    oo_session *session = oo_session_new(test_ctx);
    oo_register_pass(session, &probe);
    oo_register_pass(session, &shaped);
    return session;
}

static void run_text(void *text)
{
    oo_session *session = new_session();
    runs = 0;
    oo_run_pipeline(session, oo_parse_pipeline(session, text), oo_model_new(test_ctx));
}

PROTECTED_TEST(arguments_are_typed)
{
    const oo_pipeline *pipeline = oo_parse_pipeline(
        new_session(), " probe( kind = adamw, flag=true, axis=-2, rate=1e-3, name=\"a\\\"b,\\\\\" )"
                       ",none,shaped(\"x:0\"=[N, 3], s=[]),probe()");
    ck_assert_int_eq(pipeline->steps.count, 3);
    const oo_argument *first = pipeline->steps.items[0].arguments.items;
    ck_assert_str_eq(first[0].text, "adamw");
    ck_assert_int_eq(first[1].integer, 1);
    ck_assert_int_eq(first[2].integer, -2);
    ck_assert_double_eq(first[3].number, 1e-3);
    ck_assert_str_eq(first[4].text, "a\"b,\\");
    const oo_argument *second = pipeline->steps.items[1].arguments.items;
    ck_assert_str_eq(second[0].key, "x:0");
    ck_assert_int_eq(second[0].item_count, 2);
    ck_assert_str_eq(second[0].items[1], "3");
    ck_assert_int_eq(second[1].item_count, 0);
}

START_TEST(mistakes_are_located)
{
    static const struct {
        char *text;
        const char *words;
        int column;
    } cases[] = {
        {"", "expected the name of a pass", 1},
        {"probe,", "expected the name of a pass", 7},
        {"probe probe", "or the end", 7},
        {"prbe", "unknown pass", 1},
        {"probe(nme=x)", "has no option", 7},
        {"probe(name)", "expected \"=\"", 11},
        {"probe(name=)", "expected a value", 12},
        {"probe(name=x", "expected \",\" or \")\"", 13},
        {"probe(name=\"x)", "never closed", 12},
        {"probe(name=\"\\n\")", "escapes", 13},
        {"probe(name=[a])", "one name", 12},
        {"probe(kind=ada)", "adam|adamw", 12},
        {"probe(flag=yes)", "true or false", 12},
        {"probe(axis=1.5)", "an integer", 12},
        {"probe(axis=99999999999999999999)", "too large", 12},
        {"probe(rate=inf)", "a number", 12},
        {"probe(axis=1,axis=2)", "only once", 14},
        {"shaped", "needs the option", 1},
        {"shaped(x=[1,)", "expected a dimension", 13},
        {"repeat", "in parentheses", 7},
        {"repeat()", "expected the name of a pass", 8},
    };
    for (int i = 0; i < OO_COUNT(cases); i++) {
        expect_failure(run_text, cases[i].text, OO_ERROR_USAGE, cases[i].words);
        ck_assert_msg(test_ctx->error.column == cases[i].column, "%s: column %d", cases[i].text,
                      test_ctx->error.column);
    }
}
END_TEST

START_TEST(names_are_globs_literals_or_indices)
{
    static char *const cases[][2] = {
        {"probe(name=fc.*)", "1100"},
        {"probe(name=1,name=?)", "0110"},
        {"probe(name=\"7\")", "0010"},
        {"probe(name=\"a*\")", "0001"},
    };
    for (int i = 0; i < OO_COUNT(cases); i++) {
        expect_success(run_text, cases[i][0]);
        ck_assert_str_eq(selected, cases[i][1]);
    }
    expect_failure(run_text, "probe(name=7)", OO_ERROR_PASS, "index");
    expect_failure(run_text, "probe(name=\"fc.*\")", OO_ERROR_PASS, "matches no input");
    expect_failure(run_text, "probe(name=fc.wieght)", OO_ERROR_PASS, "matches no input");
    assert_contains(test_ctx->error.hint, "\"fc.weight\"");
}
END_TEST

static void count_warning(void *user, const oo_diagnostic *warning)
{
    (void)user;
    assert_contains(warning->message, "limit");
    warnings++;
}

PROTECTED_TEST(repeat_stops)
{
    test_ctx->on_warning = count_warning;
    edits_left = 3;
    run_text("repeat(probe)");
    ck_assert_int_eq(runs, 4);
    ck_assert_int_eq(warnings, 0);

    edits_left = 1000000;
    run_text("repeat(repeat(repeat(probe)))");
    ck_assert_int_eq(runs, 32);
    ck_assert_int_eq(warnings, 1);
}

static void run_needy(oo_run *run)
{
    run->model->needed_opset = 13;
}

static void note_warning(void *user, const oo_diagnostic *warning)
{
    *(const char **)user = warning->message;
}

PROTECTED_TEST(a_needed_opset_is_raised_and_announced)
{
    static const oo_pass needy = {.name = "needy", .run = run_needy};
    const char *warning = NULL;
    test_ctx->on_warning = note_warning;
    test_ctx->user = &warning;
    oo_session *session = new_session();
    oo_register_pass(session, &needy);
    oo_model *model = oo_model_new(test_ctx);
    oo_set_opset(test_ctx, &model->opsets, "", 9);
    oo_run_pipeline(session, oo_parse_pipeline(session, "needy"), model);
    ck_assert_int_eq(oo_graph_opset(model->graph), 13);
    assert_contains(warning, "needy raised the opset from 9 to 13");
}

static void register_twice(void *unused)
{
    (void)unused;
    oo_register_pass(new_session(), &probe);
}

START_TEST(a_name_is_registered_once)
{
    expect_failure(register_twice, NULL, OO_ERROR_USAGE, "is taken");
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("pipeline", arguments_are_typed, mistakes_are_located,
                    names_are_globs_literals_or_indices, repeat_stops,
                    a_needed_opset_is_raised_and_announced, a_name_is_registered_once);
}
