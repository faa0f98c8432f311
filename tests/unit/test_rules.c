/* The rule language and its engine, on graphs small enough to read. */
#include "io/io.h"
#include "ir/graph/verify.h"
#include "ir/infer/infer.h"
#include "patterns/driver.h"
#include "tests/unit/support.h"

typedef struct {
    const char *rules;
    const char *nodes; /* of a graph from x, z and n to y */
    int opset;
    oo_buffer printed, misses;
} trial;

static void collect(void *buffer, const void *data, size_t size)
{
    oo_append(buffer, data, size);
}

static void collect_miss(void *user, const oo_rule *rule, const oo_node *node, const char *why)
{
    (void)node;
    oo_appendf(&((trial *)user)->misses, "%s: %s\n", rule->name, why);
}

static void run_trial(void *argument)
{
    trial *t = argument;
    t->printed.arena = t->misses.arena = test_ctx->arena;
    const char *text = oo_format(test_ctx->arena,
                                 "<ir_version: 10, opset_import: [\"\" : %d, \"com.acme\" : 1]>\n"
                                 "g (float[N,4] x, float[N,4] z, int64[2] n) => (y)\n"
                                 "<float one = {1.0}, float[1,1,1] deep = {1.0}, float tenth = "
                                 "{0.1}, int64[1] first = {0}>\n"
                                 "{ %s }",
                                 t->opset ? t->opset : 20, t->nodes);
    oo_model *model = oo_load_memory(test_ctx, text, strlen(text), "model", NULL);
    oo_ruleset *set = oo_ruleset_new(test_ctx);
    oo_ruleset_parse(set, "my.rules", t->rules, "test");
    oo_infer_model(model);
    oo_rewrite_graph(
        &(oo_rewriter){.rules = oo_ruleset_group(set, "test"), .missed = collect_miss, .user = t},
        model->graph);
    oo_verify(model);
    oo_print_model(model, (oo_sink){collect, &t->printed}, false);
}

#define RULE(text) "rule r exact { " text " }"
#define GATED "pattern gated(v) = Mul(v, s = Sigmoid(v)) "
#define SCALED "pattern scaled(v) = Mul(v, c) where is_constant(c) "
#define LEAKY "pattern leaky(v, @a) = Elu<alpha = @a>(v) "

static const struct {
    const char *rules, *nodes, *expected;
    int opset;
} rewrites[] = {
    {RULE("Add(a, Neg(b)) => a - b"), "t = Neg (z) y = Add (t, x)", "y = Sub (x, z)", 0},
    {RULE("Sub(a, Neg(b)) => a + b"), "t = Neg (z) y = Sub (t, x)", "y = Sub (t, x)", 0},
    {RULE("Mul(a, a) => Pow(a, 2)"), "y = Mul (x, z)", "y = Mul (x, z)", 0},
    {RULE("Mul(a, a) => Pow(a, 2)"), "y = Mul (x, x)", "float constant = {2.0}", 0},
    {RULE("Mul(a, 1) => Abs(a)"), "y = Mul (one, x)", "y = Abs (x)", 0},
    {RULE("Mul(a, 1) => Abs(a)"), "y = Mul (x, deep)", "y = Mul (x, deep)", 0},
    {RULE("Mul(a, 0.1) => Abs(a)"), "y = Mul (x, tenth)", "y = Abs (x)", 0},
    {RULE("Mul(a, 0.1000001) => Abs(a)"), "y = Mul (x, tenth)", "y = Mul (x, tenth)", 0},
    {RULE("Elu(a) => Relu(a)"), "y = Elu <alpha = 1.0> (x)", "y = Relu (x)", 0},
    {RULE("Elu(a) => Relu(a)"), "y = Elu <alpha = 2.0> (x)", "y = Elu", 0},
    {RULE("Elu<...@rest>(a) => Celu<...@rest>(a)"), "y = Elu <alpha = 2.0> (x)",
     "y = Celu <alpha = 2.0> (x)", 0},
    {RULE("Clip(a, low?) => Max(a, default(low, 0))"), "y = Clip (x, one)", "y = Max (x, one)", 0},
    {RULE("Clip(a, low?) => Abs(a)"), "y = Clip (x, \"\", one)", "y = Clip", 0},
    {RULE("Sum(xs...) => Max(reversed(xs)...)"), "y = Sum (x, z, one)", "y = Max (one, z, x)", 0},
    {RULE("Abs(Neg(a)!) => Abs(a)"), "t = Neg (x) u = Abs (t) y = Add (u, t)", "u = Abs (t)", 0},
    {RULE("Abs(Neg(a) | Abs(a)) => Abs(a)"), "t = Neg (x) u = Abs (t) y = Abs (u)", "y = Abs (x)",
     0},
    {RULE("$f{Elu, Celu}(Neg(a)) => $f(a)"), "t = Neg (x) y = Celu <alpha = 3.0> (t)",
     "y = Celu <alpha = 3.0> (x)", 0},
    {RULE("com.acme.Twice<k = @k>(a) => a * @k"), "y = com.acme.Twice <k = 2> (x)",
     "y = Mul (x, constant)", 0},
    {RULE("Neg(a) => com.acme.Flip<axes = [i * i for i in range(0, 4) if i != 2]>(a)"),
     "y = Neg (x)", "y = com.acme.Flip <axes = [0, 1, 9]> (x)", 0},
    {RULE("a, b = Split<axis = 1, ...>(v) => slice(v, 1, 0, 2), slice(v, 1, 2, 4)"),
     "a, y = Split <axis = 1, num_outputs = 2> (x)", "{\n  y = Slice (x,", 0},
    {RULE("Split<axis = 1, ...>(v) => slice(v, 1, 0, 2)"),
     "a, y = Split <axis = 1, num_outputs = 2> (x)", "a, y = Split", 0},
    {RULE("Neg(Split<...>(v)[1]) => slice(v, 1, 2, 4)"),
     "a, b = Split <axis = 1, num_outputs = 2> (x) y = Neg (a)", "y = Neg (a)", 0},
    {RULE("Neg(a) where dim(a, 0) != 1 => Abs(a)"), "y = Neg (x)", "y = Neg (x)", 0},
    {RULE("Neg(a) where not dim(a, 0) == 1, dim(a, 1) // 3 == 1 => Abs(a)"), "y = Neg (x)",
     "y = Abs (x)", 0},
    {RULE("Add(a, b) where is_constant(a) => Max(a, b)"), "y = Add (x, one)", "y = Max (one, x)",
     0},
    {"def twice(v) = v + v " RULE("Neg(a) let t = twice(a) => t * t"), "y = Neg (x)",
     "add = Add (x, x)\n  y = Mul (add, add)", 0},
    /* Named patterns. */
    {GATED RULE("gated(a) => Abs(a)"), "s = Sigmoid (x) y = Mul (s, x)", "y = Abs (x)", 0},
    {GATED RULE("gated(a) => Abs(a)"), "s = Sigmoid (z) y = Mul (s, x)", "y = Mul (s, x)", 0},
    {GATED RULE("gated(Neg(a)) => Abs(a)"), "t = Neg (x) s = Sigmoid (t) y = Mul (t, s)",
     "y = Abs (x)", 0},
    {GATED RULE("gated(Neg(_)) => 0"), "t = Neg (x) u = Neg (z) s = Sigmoid (u) y = Mul (t, s)",
     "y = Mul (t, s)", 0},
    {GATED RULE("Sub(gated(s), gated(v)) => Max(s, v)"),
     "a = Sigmoid (x) b = Mul (x, a) c = Sigmoid (z) d = Mul (z, c) y = Sub (b, d)",
     "y = Max (x, z)", 0},
    {GATED RULE("Abs(gated(a)!) => a"), "s = Sigmoid (x) m = Mul (s, x) a = Abs (m) y = Add (a, m)",
     "a = Abs (m)", 0},
    {GATED "pattern twice(v) = gated(gated(v)) " RULE("twice(a) => Abs(a)"),
     "s = Sigmoid (x) m = Mul (s, x) t = Sigmoid (m) y = Mul (m, t)", "y = Abs (x)", 0},
    {SCALED RULE("Neg(scaled(a)) => Abs(a)"), "t = Mul (tenth, x) y = Neg (t)", "y = Abs (x)", 0},
    {SCALED RULE("Neg(scaled(a)) => Abs(a)"), "t = Mul (z, x) y = Neg (t)", "y = Neg (t)", 0},
    {SCALED RULE("Neg(scaled(a) | Exp(a)) => Abs(a)"), "t = Exp (x) y = Neg (t)", "y = Abs (x)", 0},
    {LEAKY RULE("leaky(a, @k) => a * @k"), "y = Elu <alpha = 2.0> (x)", "y = Mul (x, constant)", 0},
    {LEAKY RULE("leaky(a, 2) => Abs(a)"), "y = Elu <alpha = 2.0> (x)", "y = Abs (x)", 0},
    {LEAKY RULE("leaky(a, 3) => Abs(a)"), "y = Elu <alpha = 2.0> (x)", "y = Elu", 0},
    {"pattern clip(v, low) = Clip(v, low) " RULE("clip(a, b?) => Abs(a)"), "y = Clip (x)",
     "y = Abs (x)", 0},
    /* The words that start items are still free as names. */
    {RULE("Add(pattern, import) let operator = import => pattern - operator"), "y = Add (x, z)",
     "y = Sub (x, z)", 0},
    /* One spelling, in every opset. */
    {RULE("ReduceSum(a, [0]) => ReduceMax(a, [-2])"), "y = ReduceSum <axes = [0]> (x)",
     "y = ReduceMax <axes = [0]> (x)", 10},
    {RULE("ReduceSum(a, axes) => ReduceMax(a, axes)"), "y = ReduceSum (x, first)",
     "y = ReduceMax <axes = [0]> (x)", 13},
    {RULE("ReduceSum(a, axes) => ReduceMax(a, axes)"), "y = ReduceSum (x, n)",
     "y = ReduceSum (x, n)", 13},
    {RULE("Relu(a) => Gelu(a)"), "y = Relu (x)", "y = Relu (x)", 19},
    {RULE("Softmax<axis = @a>(v) => Abs(v)"), "y = Softmax <axis = 0> (x)", "y = Softmax", 11},
    {RULE("Softmax<axis = @a>(v) => Abs(v)"), "y = Softmax (x)", "y = Abs (x)", 11},
    /* Outputs keep their names, and subgraphs are searched. */
    {RULE("Neg(Neg(a)) => a"), "t = Neg (x) [last] y = Neg (t)", "y = Identity (x)", 0},
    {RULE("Identity(a) => a"), "y = Identity (x)", "y = Identity (x)", 0},
    {RULE("Neg(Neg(a)) => Abs(a)"),
     "t = Neg (x) c = Cast <to = 9> (one) y = If (c) <then_branch = a () => (p) { p = Neg (t) }, "
     "else_branch = b () => (q) { q = Exp (x) }>",
     "p = Abs (x)", 0},
};

START_TEST(rewrites_give_the_expected_graph)
{
    trial t = {
        .rules = rewrites[_i].rules, .nodes = rewrites[_i].nodes, .opset = rewrites[_i].opset};
    expect_success(run_trial, &t);
    assert_contains(oo_buffer_text(&t.printed), rewrites[_i].expected);
}
END_TEST

static const struct {
    const char *rules, *words;
    int column;
} mistakes[] = {
    {"rule r { Neg(a) => a }", "expected exact", 8},
    {RULE("Nge(a) => a"), "unknown operator \"Nge\"", 16},
    {RULE("Neg(a) => b"), "unknown name \"b\"", 26},
    {RULE("Neg(a) => rnak(a)"), "unknown helper", 26},
    {RULE("Neg(a) => rank(a, a)"), "takes 1 argument, not 2", 26},
    {RULE("Elu<alhpa = 1>(a) => a"), "unknown Elu attribute", 20},
    {RULE("Neg(a) => d(a)"), "only a grad rule", 26},
    {RULE("Neg(a) => a, a"), "there are 2 results", 23},
    {"rule r exact { Neg(a", "truncated", 21},
    {"grad y = Neg(a) { b: a }", "not one of the node's inputs", 19},
    {"def f(a) = [\"\xc3\xa9\", b]", "unknown name \"b\"", 19}, /* columns count bytes */
    {"def f(a) = f(a)", "unknown helper", 12},
    {"pattern p(a) = Neg(p(a))", "unknown pattern \"p\"", 20},
    {"pattern p(a, b) = Neg(a)", "does not bind b", 14},
    {"pattern p(a, a) = Neg(a)", "a is defined twice", 14},
    {"def p(a) = a pattern p(a) = Neg(a)", "p is defined twice", 22},
    {"pattern p(a) = Neg(a) " RULE("p(a, b) => a"), "takes 1 argument, not 2", 38},
    {"pattern p(a) = Add(a, b) " RULE("p(a) => b"), "unknown name \"b\"", 49},
    {"pattern p(a) = Sum(a...) " RULE("p(Neg(b)) => b"), "must give a name for a", 20},
};

START_TEST(mistakes_are_placed)
{
    trial t = {.rules =
                   oo_format(test_ctx->arena, "\xef\xbb\xbf# comment\r\n%s", mistakes[_i].rules),
               .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_MODEL, mistakes[_i].words);
    ck_assert_str_eq(test_ctx->error.file, "my.rules");
    ck_assert_int_eq(test_ctx->error.line, 2);
    ck_assert_int_eq(test_ctx->error.column, mistakes[_i].column);
    ck_assert_str_eq(test_ctx->error.source_line, mistakes[_i].rules);
}
END_TEST

START_TEST(rules_that_undo_one_another_are_named)
{
    trial t = {.rules =
                   "rule there exact { Neg(a) => Abs(a) } rule back exact { Abs(a) => Neg(a) }",
               .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_LIMIT, "\"there\", \"back\"");
}
END_TEST

START_TEST(a_result_of_another_type_is_refused)
{
    trial t = {.rules = RULE("Neg(a) => Shape(a)"), .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_PASS, "would replace float[N,4] by int64[2]");
}
END_TEST

START_TEST(a_result_cannot_use_the_root)
{
    trial t = {.rules = RULE("y = Neg(a) => Abs(y)"), .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_PASS, "from the value that it replaces");
}
END_TEST

START_TEST(deep_nesting_meets_a_limit)
{
    oo_buffer rules = {.arena = test_ctx->arena};
    oo_append_text(&rules, "rule r exact { Neg(a) => ");
    for (int i = 0; i < 100000; i++)
        oo_append_text(&rules, "(");
    trial t = {.rules = oo_buffer_text(&rules), .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_MODEL, "limit");
}
END_TEST

START_TEST(patterns_that_double_meet_a_limit)
{
    oo_buffer rules = {.arena = test_ctx->arena};
    oo_append_text(&rules, "pattern p0(v) = Add(v, v) ");
    for (int i = 1; i < 40; i++)
        oo_appendf(&rules, "pattern p%d(v) = p%d(p%d(v)) ", i, i - 1, i - 1);
    trial t = {.rules = oo_buffer_text(&rules), .nodes = "y = Neg (x)"};
    expect_failure(run_trial, &t, OO_ERROR_MODEL, "limit");
}
END_TEST

START_TEST(a_miss_gives_the_furthest_reason)
{
    trial t = {.rules = RULE("Add(Neg(a), b) where rank(a) == 3 => b - a"),
               .nodes = "t = Neg (x) y = Add (z, t)"};
    expect_success(run_trial, &t);
    ck_assert_str_eq(oo_buffer_text(&t.misses), "r: the condition `rank(a) == 3` does not hold\n");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = SUITE_OF("rules", rules_that_undo_one_another_are_named,
                            a_result_of_another_type_is_refused, a_result_cannot_use_the_root,
                            deep_nesting_meets_a_limit, patterns_that_double_meet_a_limit,
                            a_miss_gives_the_furthest_reason);
    add_table_test(suite, rewrites_give_the_expected_graph, OO_COUNT(rewrites));
    add_table_test(suite, mistakes_are_placed, OO_COUNT(mistakes));
    return suite;
}
