#include "base/buffer.h"
#include "ir/graph/edit.h"
#include "passes/autodiff/gradient_flow.h"
#include "tests/unit/support.h"

enum {
    LONG_CHAIN = 100000,
    MANY_STATES = 2000,
    QUESTIONS_PER_VALUE = 8
};

/* `names` are separated by spaces, and may lie in subgraphs. */
static oo_values named(oo_graph *graph, const char *names)
{
    oo_map all = oo_collect_names(test_ctx->arena, graph);
    oo_values values = {0};
    char *rest = oo_strdup(test_ctx->arena, names);
    for (char *name = strsep(&rest, " "); name; name = strsep(&rest, " ")) {
        oo_value *value = oo_map_get_name(&all, name);
        ck_assert_msg(value, "there is no value %s", name);
        OO_PUSH(test_ctx->arena, &values, value);
    }
    return values;
}

static oo_value *one(oo_graph *graph, const char *name)
{
    return named(graph, name).items[0];
}

static oo_activity *forwards(oo_graph *graph, const oo_dependence *kind, const char *names)
{
    oo_activity *activity = oo_activity_new(test_ctx->arena, kind);
    oo_values sources = named(graph, names);
    for (int i = 0; i < sources.count; i++)
        oo_activity_add_source(activity, sources.items[i]);
    OO_FOR_EACH_NODE (node, graph)
        oo_activity_step(activity, node);
    return activity;
}

static oo_activity *backwards(oo_graph *graph, const oo_dependence *kind, const char *names)
{
    return oo_activity_behind(test_ctx->arena, kind, graph, named(graph, names), NULL);
}

typedef struct {
    oo_activity *activity;
    oo_buffer text;
} listing;

static void list_value(listing *list, const oo_value *value)
{
    if (oo_activity_origin(list->activity, value))
        oo_appendf(&list->text, "%s%s", list->text.size ? " " : "", value->name);
}

static void list_graph(oo_graph *graph, void *list)
{
    for (int i = 0; i < graph->inputs.count; i++)
        list_value(list, graph->inputs.items[i]);
    OO_FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            list_value(list, node->outputs[i]);
}

/* The names of the active inputs and results: the graph's own, and then those of its subgraphs. */
static const char *active(oo_graph *graph, oo_activity *activity)
{
    listing list = {activity, {.arena = test_ctx->arena}};
    oo_visit_graphs(graph, list_graph, &list);
    return oo_buffer_text(&list.text);
}

static const char CHAINS[] = "g (float[2] x, float[2] w) => (y, z) {"
                             " a = Relu (x) b = Neg (w) y = Add (a, b) z = Exp (b) }";

static const char SHAPES_AND_INTEGERS[] =
    "g (float[N] x, float[M] w) => (filled, picked, chosen, cast) {"
    " shape = Shape (x) filled = ConstantOfShape (shape)"
    " best = ArgMax (x) picked = Gather (w, best)"
    " above = Greater (x, w) chosen = Where (above, w, w)"
    " cast = CastLike (w, x) }";

static const char LEVELS[] =
    "g (float[2] x, float s, uint8 z, float[256] table) => (y, entry, whole) {"
    " q = QuantizeLinear (x, s, z) t = Transpose (q) y = DequantizeLinear (t, s, z)"
    " i = Cast <to = 7> (q) entry = Gather (table, i)"
    " cut = Cast <to = 7> (x) whole = Cast <to = 1> (cut) }";

static const char BRANCHES[] =
    "g (float[2] x, float[2] w, float[2] v, bool c) => (y, z) { y, z = If (c) <"
    " then_branch = t () => (a, b) { a = Relu (x) b = Neg (w) },"
    " else_branch = e () => (d, f) { s = Shape (v) d = ConstantOfShape (s) f = Exp (w) }> }";

static const char NESTED_BRANCHES[] =
    "g (float[2] x, float[2] w, bool c) => (y) { u = Sin (x) y = If (c) <"
    " then_branch = t () => (a) { a = If (c) <"
    "  then_branch = tt () => (b) { b = Relu (u) }, else_branch = te () => (d) { d = Neg (w) }> },"
    " else_branch = e () => (f) { f = Exp (w) }> }";

/* What starts in a is in b after one iteration and in c after two. d never meets the others. */
static const char SHIFTING_LOOP[] =
    "g (int64 n, float x, float w, float v) => (A, B, C, D) { A, B, C, D = Loop (n, \"\", x, w, w, "
    "v)"
    " <body = body (int64 i, bool go, float a, float b, float c, float d) => (on, a2, b2, c2, d2) {"
    " on = Identity (go) d2 = Neg (d) c2 = Add (c, b) b2 = Relu (a) a2 = Exp (a) }> }";

static const char CAPTURING_LOOP[] =
    "g (float x, float w, float limit) => (A, B) { A, B = Loop (\"\", \"\", w, w)"
    " <body = body (int64 i, bool go, float a, float b) => (on, a2, b2) {"
    " on = Less (a, limit) b2 = Mul (b, x) a2 = Exp (a) }> }";

static const char SCAN[] =
    "g (float s0, float t0, float[5] rows) => (S, T, seen) { S, T, seen = Scan (s0, t0, rows)"
    " <num_scan_inputs = 1, body = body (float s, float t, float row) => (s2, t2, out) {"
    " out = Neg (s) s2 = Add (s, row) t2 = Exp (t) }> }";

static const char FOREIGN[] = "g (float x, float w, float v) => (y, z) { y, z = acme.Repeat (x)"
                              " <body = body (float a, float b) => (c) { c = Mul (b, w) }> }";

static const struct {
    const char *graph;
    oo_activity *(*direction)(oo_graph *graph, const oo_dependence *kind, const char *names);
    const oo_dependence *kind;
    const char *from, *active;
} cases[] = {
    {CHAINS, forwards, &oo_by_gradient, "x", "x a y"},
    {CHAINS, forwards, &oo_by_gradient, "w", "w b y z"},
    {CHAINS, backwards, &oo_by_gradient, "y", "x w a b y"},
    {CHAINS, backwards, &oo_by_any_use, "z", "w b z"},

    {SHAPES_AND_INTEGERS, forwards, &oo_by_any_use, "x",
     "x shape filled best picked above chosen cast"},
    {SHAPES_AND_INTEGERS, forwards, &oo_by_elements, "x", "x best picked above chosen"},
    {SHAPES_AND_INTEGERS, forwards, &oo_by_gradient, "x", "x"},
    {SHAPES_AND_INTEGERS, backwards, &oo_by_any_use, "filled", "x shape filled"},
    {SHAPES_AND_INTEGERS, backwards, &oo_by_elements, "filled cast", "w shape filled cast"},
    {SHAPES_AND_INTEGERS, backwards, &oo_by_elements, "picked", "x w best picked"},
    {SHAPES_AND_INTEGERS, backwards, &oo_by_gradient, "picked", "w picked"},

    {LEVELS, forwards, &oo_by_gradient, "x", "x q t y i"},
    {LEVELS, backwards, &oo_by_gradient, "y", "x s z q t y"},
    {LEVELS, backwards, &oo_by_gradient, "entry whole", "table entry cut whole"},

    {BRANCHES, forwards, &oo_by_elements, "x", "x y a"},
    {BRANCHES, forwards, &oo_by_elements, "v", "v"},
    {BRANCHES, forwards, &oo_by_elements, "c", "c y z"},
    {BRANCHES, forwards, &oo_by_any_use, "v", "v y z s d"},
    {BRANCHES, forwards, &oo_by_gradient, "x", "x y z a"},
    {BRANCHES, backwards, &oo_by_elements, "y", "x c y a s d"},
    {BRANCHES, backwards, &oo_by_any_use, "z", "x w v c z b f"},
    {NESTED_BRANCHES, forwards, &oo_by_elements, "x", "x u y a b"},
    {NESTED_BRANCHES, forwards, &oo_by_gradient, "x", "x u y a b"},
    {NESTED_BRANCHES, backwards, &oo_by_elements, "y", "x w c u y a b d f"},

    {SHIFTING_LOOP, forwards, &oo_by_gradient, "x", "x A B C D a b c c2 b2 a2"},
    {SHIFTING_LOOP, forwards, &oo_by_gradient, "v", "v A B C D d d2"},
    {SHIFTING_LOOP, backwards, &oo_by_gradient, "C", "x w v C a b c on c2 b2 a2"},
    {CAPTURING_LOOP, forwards, &oo_by_elements, "x", "x B b b2"},
    {CAPTURING_LOOP, forwards, &oo_by_elements, "limit", "limit A B on"},
    {CAPTURING_LOOP, backwards, &oo_by_elements, "A", "w limit A a on a2"},
    {SCAN, forwards, &oo_by_gradient, "rows", "rows S T seen s row out s2"},
    {SCAN, backwards, &oo_by_gradient, "seen", "s0 t0 rows seen s row out s2"},

    {FOREIGN, forwards, &oo_by_elements, "x", "x y z a b c"},
    {FOREIGN, forwards, &oo_by_elements, "w", "w y z a b c"},
    {FOREIGN, backwards, &oo_by_elements, "z", "x w z b c"},
};

static void check_case(void *row)
{
    int at = *(const int *)row;
    oo_graph *graph = inferred(cases[at].graph)->graph;
    ck_assert_str_eq(active(graph, cases[at].direction(graph, cases[at].kind, cases[at].from)),
                     cases[at].active);
}

START_TEST(exactly_these_values_are_active)
{
    expect_success(check_case, &_i);
}
END_TEST

PROTECTED_TEST(the_origin_is_that_of_the_first_active_operand)
{
    oo_graph *graph = inferred(CHAINS)->graph;
    oo_activity *activity = forwards(graph, &oo_by_gradient, "w x");
    ck_assert_ptr_eq(oo_activity_origin(activity, one(graph, "y")), one(graph, "x"));
    ck_assert_ptr_eq(oo_activity_origin(activity, one(graph, "z")), one(graph, "w"));
    activity = backwards(graph, &oo_by_gradient, "y z");
    ck_assert_ptr_eq(oo_activity_origin(activity, one(graph, "x")), one(graph, "y"));
}

PROTECTED_TEST(a_detach_mark_stops_only_the_gradient)
{
    oo_graph *graph = inferred("g (float x) => (y) { d = Identity (x) y = Neg (d) }")->graph;
    ck_assert_str_eq(active(graph, forwards(graph, &oo_by_gradient, "x")), "x d y");
    graph->first->notes = oo_notes_with(test_ctx, NULL, OO_DETACH_KEY, "1");
    ck_assert_str_eq(active(graph, forwards(graph, &oo_by_gradient, "x")), "x");
    ck_assert_str_eq(active(graph, backwards(graph, &oo_by_gradient, "y")), "d y");
    ck_assert_str_eq(active(graph, forwards(graph, &oo_by_elements, "x")), "x d y");
}

PROTECTED_TEST(an_active_operand_need_not_enter_its_reader)
{
    oo_graph *graph = inferred(SHAPES_AND_INTEGERS)->graph;
    oo_activity *activity = forwards(graph, &oo_by_elements, "x w");
    const oo_node *cast = one(graph, "cast")->producer;
    ck_assert(oo_activity_enters(activity, cast, 0, oo_input(cast, 0)));
    ck_assert(!oo_activity_enters(activity, cast, 1, oo_input(cast, 1)));
    ck_assert(oo_activity_has_result(activity, cast));
    ck_assert(!oo_activity_has_result(activity, one(graph, "shape")->producer));
}

PROTECTED_TEST(a_node_that_is_made_later_can_be_stepped_over)
{
    oo_graph *graph = inferred(CHAINS)->graph;
    oo_activity *activity = forwards(graph, &oo_by_gradient, "x");
    oo_node *node = oo_node_new(graph, NULL, "Mul", 2, 1);
    oo_set_input(node, 0, one(graph, "z"));
    oo_set_input(node, 1, one(graph, "y"));
    oo_ensure_output(node, 0)->name = "later";
    oo_node_insert(graph, node, NULL);
    oo_node_resolve(node);
    ck_assert_str_eq(active(graph, activity), "x a y");
    oo_activity_step(activity, node);
    ck_assert_str_eq(active(graph, activity), "x a y later");
}

PROTECTED_TEST(a_walk_in_a_body_goes_round_it_and_does_not_leave_it)
{
    oo_graph *graph = inferred(SHIFTING_LOOP)->graph;
    oo_values sinks = named(graph, "c2");
    const oo_graph *body = sinks.items[0]->graph;
    oo_activity *activity = oo_activity_behind(test_ctx->arena, &oo_by_gradient, body, sinks, NULL);
    ck_assert_str_eq(active(graph, activity), "a b c c2 b2 a2");
    activity = oo_activity_behind(test_ctx->arena, &oo_by_gradient, body, sinks,
                                  forwards(graph, &oo_by_gradient, "w"));
    ck_assert_str_eq(active(graph, activity), "b c c2");

    graph = inferred(NESTED_BRANCHES)->graph;
    sinks = named(graph, "b");
    activity =
        oo_activity_behind(test_ctx->arena, &oo_by_gradient, sinks.items[0]->graph, sinks, NULL);
    ck_assert_str_eq(active(graph, activity), "u b");
}

/* The work of an analysis, counted in the questions that it asks of its kind. */
static int questions;

static oo_passage counted_entry(const oo_node *node, int index, const oo_value *operand)
{
    questions++;
    return oo_by_elements.enters(node, index, operand);
}

static oo_passage counted_exit(const oo_value *result)
{
    questions++;
    return oo_by_elements.leaves(result);
}

static void check_linear_walks(oo_graph *graph, const char *first, const char *last)
{
    const oo_dependence counted = {counted_entry, counted_exit};
    int limit = QUESTIONS_PER_VALUE * (int)graph->model->value_count;
    questions = 0;
    ck_assert(oo_activity_origin(forwards(graph, &counted, first), one(graph, last)));
    ck_assert_int_le(questions, limit);
    questions = 0;
    ck_assert(oo_activity_origin(backwards(graph, &counted, last), one(graph, first)));
    ck_assert_int_le(questions, limit);
}

PROTECTED_TEST(a_long_chain_in_a_branch_needs_no_deep_stack)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_appendf(&text, "g (float v0, float w, bool c) => (y) { y = If (c) <"
                      "else_branch = e () => (z) { z = Neg (w) }, then_branch = t () => (last) {");
    for (int i = 0; i < LONG_CHAIN; i++)
        oo_appendf(&text, " v%d = Add (v%d, v%d)", i + 1, i, i);
    oo_appendf(&text, " last = Neg (v%d) }> }", LONG_CHAIN);
    check_linear_walks(inferred(oo_buffer_text(&text))->graph, "v0", "y");
}

/* Each iteration makes one more state active. */
PROTECTED_TEST(a_long_shift_register_is_not_swept_for_each_state)
{
    oo_arena *arena = test_ctx->arena;
    oo_buffer results = {.arena = arena}, starts = {.arena = arena}, inputs = {.arena = arena};
    oo_buffer outputs = {.arena = arena}, nodes = {.arena = arena};
    for (int i = 1; i <= MANY_STATES; i++) {
        oo_appendf(&results, ", S%d", i);
        oo_appendf(&starts, ", w");
        oo_appendf(&inputs, ", float s%d", i);
        oo_appendf(&outputs, ", t%d", i);
        oo_appendf(&nodes, " t%d = Neg (s%d)", i, i - 1);
    }
    oo_graph *graph =
        inferred(oo_format(
                     arena,
                     "g (int64 n, float x, float w) => (S0) { S0%s = Loop (n, \"\", w%s) <body = "
                     "body (int64 i,"
                     " bool go, float s0%s) => (on, t0%s) { on = Identity (go) t0 = Neg (x)%s }> }",
                     oo_buffer_text(&results), oo_buffer_text(&starts), oo_buffer_text(&inputs),
                     oo_buffer_text(&outputs), oo_buffer_text(&nodes)))
            ->graph;
    check_linear_walks(graph, "x", oo_format(arena, "S%d", MANY_STATES));
}

Suite *test_suite(void)
{
    Suite *suite =
        SUITE_OF("activity", the_origin_is_that_of_the_first_active_operand,
                 a_detach_mark_stops_only_the_gradient, an_active_operand_need_not_enter_its_reader,
                 a_node_that_is_made_later_can_be_stepped_over,
                 a_walk_in_a_body_goes_round_it_and_does_not_leave_it,
                 a_long_chain_in_a_branch_needs_no_deep_stack,
                 a_long_shift_register_is_not_swept_for_each_state);
    add_table_test(suite, exactly_these_values_are_active, OO_COUNT(cases));
    return suite;
}
