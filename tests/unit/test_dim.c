#include "ir/dims/dim.h"
#include "tests/unit/support.h"

static const oo_dim *dim(const char *text)
{
    const oo_dim *parsed = oo_dim_parse(test_ctx, text);
    ck_assert_msg(parsed, "cannot parse %s", text);
    return parsed;
}

PROTECTED_TEST(equal_formulas_are_one_pointer)
{
    static const char *const pairs[][2] = {
        {"(a + b)*(a - b)", "a*a - b*b"},
        {"(batch*sequence)//batch", "sequence"},
        {"(a*b - b)//(a - 1)", "b"},
        {"(6*a*b)//(4*b)", "a + a//2"},
        {"((h - 1)//2 + 1 - 1)//2 + 1", "(h + 3)//4"},
        {"s + (7 - s % 7) % 7", "7*((s + 6)//7)"},
        {"(4*s + 3) % 2", "1"},
        {"max(s - 1, 0)", "s - min(1, s)"},
        {"min(s, s//2)", "s//2"},
        {"min(2*a, 2*b) + 1", "2*min(b, a) + 1"},
        {"broadcast(min(64, s), s)", "s"},
        {"broadcast(s, min(64, s))", "s"},
        {"broadcast(broadcast(a, b), a)", "broadcast(b, a)"},
        {"broadcast(a, 3)", "3"},
        {"broadcast(b, 2*a)", "2*a"},
    };
    for (int i = 0; i < OO_COUNT(pairs); i++)
        ck_assert_msg(dim(pairs[i][0]) == dim(pairs[i][1]), "%s", pairs[i][0]);
}

PROTECTED_TEST(only_a_size_of_one_can_stretch)
{
    oo_ctx *ctx = test_ctx;
    ck_assert(oo_dim_survives_broadcast(ctx, dim("min(64, s)"), dim("s")));
    ck_assert(oo_dim_survives_broadcast(ctx, dim("16*b"), dim("s")));
    ck_assert(!oo_dim_survives_broadcast(ctx, dim("min(1, s)"), dim("s")));
    ck_assert(!oo_dim_survives_broadcast(ctx, dim("a"), dim("broadcast(a, b)")));
    ck_assert(!oo_dim_survives_broadcast(ctx, dim("a"), dim("3")));
    ck_assert(!oo_dim_survives_broadcast(ctx, NULL, NULL));
}

PROTECTED_TEST(what_cannot_be_held_is_unknown)
{
    oo_ctx *ctx = test_ctx;
    const oo_dim *largest = oo_dim_constant(ctx, INT64_MAX), *power = dim("a + b");
    ck_assert(!oo_dim_add(ctx, largest, dim("1")));
    ck_assert(!oo_dim_add(ctx, largest, dim("s")));
    ck_assert(!oo_dim_floor_div(ctx, oo_dim_constant(ctx, INT64_MIN), dim("-1")));
    ck_assert(!oo_dim_floor_div(ctx, dim("s"), dim("0")));
    ck_assert(oo_dim_min(ctx, largest, dim("s")) == dim("s"));
    for (int i = 0; i < 8; i++)
        power = oo_dim_mul(ctx, power, power);
    ck_assert(!power && !oo_dim_equal(power, power));
}

PROTECTED_TEST(text_is_python)
{
    static const char *const malformed[] = {"", "a +", "(a", "a b", "a/2", "0*", "min(a)", "1e3"};
    for (int i = 0; i < OO_COUNT(malformed); i++)
        ck_assert_msg(!oo_dim_parse(test_ctx, malformed[i]), "%s", malformed[i]);
    ck_assert_str_eq(oo_dim_text(test_ctx, dim("b*16 - 1 + (h+1)//2")), "16*b + ((h + 1)//2) - 1");
    const oo_dim *nameless = oo_dim_nameless(test_ctx, NULL, 0, 1);
    ck_assert(nameless == oo_dim_nameless(test_ctx, NULL, 0, 1));
    ck_assert(!oo_dim_text(test_ctx, oo_dim_add(test_ctx, nameless, dim("s"))));
}

/* Random formulas over a and b, beside their values computed directly for all small a and b. */

enum {
    SIDE = 9,
    POINTS = SIDE * SIDE
};

typedef struct {
    const oo_dim *dim;
    int64_t values[POINTS];
    bool fails[POINTS]; /* a division by zero, or sizes that do not broadcast */
} sample;

static int draw(uint64_t *state, int below)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)below);
}

static int64_t floor_div(int64_t a, int64_t b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t evaluate(const oo_dim *formula, int point)
{
    const oo_dim_parts *parts = oo_dim_view(formula);
    if (!parts->left)
        return !parts->name ? parts->value : parts->name[0] == 'a' ? point / SIDE : point % SIDE;
    int64_t x = evaluate(parts->left, point), y = evaluate(parts->right, point);
    switch (parts->kind) {
    case OO_DIM_ADD:
        return x + y;
    case OO_DIM_MUL:
        return x * y;
    case OO_DIM_FLOOR_DIV:
        return floor_div(x, y);
    case OO_DIM_MIN:
        return x < y ? x : y;
    default:
        return x == 1 ? y : x;
    }
}

static bool broadcasts(int64_t x, int64_t y)
{
    return x >= 0 && y >= 0 && (x == y || x == 1 || y == 1);
}

static sample random_sample(uint64_t *state, int depth)
{
    static const oo_dim *(*const operators[])(oo_ctx *, const oo_dim *, const oo_dim *) = {
        oo_dim_add, oo_dim_sub, oo_dim_mul, oo_dim_floor_div, oo_dim_ceil_div,
        oo_dim_mod, oo_dim_min, oo_dim_max, oo_dim_broadcast,
    };
    sample result = {0};
    if (depth == 0 || draw(state, 4) == 0) {
        int leaf = draw(state, 4);
        result.dim =
            leaf < 2 ? dim(leaf ? "a" : "b") : oo_dim_constant(test_ctx, draw(state, 9) - 2);
        for (int p = 0; p < POINTS; p++)
            result.values[p] = evaluate(result.dim, p);
        return result;
    }
    sample left = random_sample(state, depth - 1);
    sample right = random_sample(state, depth - 1);
    int op = draw(state, OO_COUNT(operators));
    result.dim = operators[op](test_ctx, left.dim, right.dim);
    for (int p = 0; p < POINTS; p++) {
        int64_t x = left.values[p], y = right.values[p], q = floor_div(x, y);
        const int64_t values[] = {
            x + y,         x - y,         x * y,         q, -floor_div(-x, y), x - y * q,
            x < y ? x : y, x < y ? y : x, x == 1 ? y : x};
        result.values[p] = values[op];
        result.fails[p] = left.fails[p] || right.fails[p] || (op >= 3 && op <= 5 && y == 0) ||
                          (op == 8 && !broadcasts(x, y));
    }
    return result;
}

PROTECTED_TEST(formulas_keep_their_values)
{
    uint64_t state = 1;
    int formed = 0;
    for (int i = 0; i < 20000; i++) {
        sample s = random_sample(&state, 4);
        formed += s.dim != NULL;
        for (int p = 0; s.dim && p < POINTS; p++)
            if (!s.fails[p] && evaluate(s.dim, p) != s.values[p])
                ck_abort_msg("sample %d, %s, at %d", i, oo_dim_text(test_ctx, s.dim), p);
        const char *text = oo_dim_text(test_ctx, s.dim);
        const oo_dim *reread = oo_dim_parse(test_ctx, text);
        for (int p = 0; reread && p < POINTS; p++)
            if (!s.fails[p] && evaluate(reread, p) != s.values[p])
                ck_abort_msg("%s reads back differently", text);
    }
    ck_assert_int_gt(formed, 17000);
}

PROTECTED_TEST(proofs_hold_at_every_point)
{
    uint64_t state = 2;
    int proven = 0;
    for (int i = 0; i < 20000; i++) {
        sample s = random_sample(&state, 3);
        sample t = random_sample(&state, 3);
        bool at_most = oo_dim_at_most(test_ctx, s.dim, t.dim);
        bool differs = oo_dim_differs(test_ctx, s.dim, t.dim);
        bool survives = oo_dim_survives_broadcast(test_ctx, s.dim, t.dim);
        bool unless_empty = oo_dim_at_most_unless_empty(test_ctx, s.dim, t.dim);
        proven += at_most;
        for (int p = 0; p < POINTS; p++) {
            int64_t x = s.values[p], y = t.values[p];
            bool empty = p < SIDE || p % SIDE == 0;
            bool wrong = ((at_most || (unless_empty && !empty)) && x > y) || (differs && x == y) ||
                         (survives && x == 1 && y != 1 && y >= 0);
            if (wrong && !s.fails[p] && !t.fails[p])
                ck_abort_msg("sample %d: %s and %s at %d", i, oo_dim_text(test_ctx, s.dim),
                             oo_dim_text(test_ctx, t.dim), p);
        }
    }
    ck_assert_int_gt(proven, 3000);
}

Suite *test_suite(void)
{
    return SUITE_OF("dim", equal_formulas_are_one_pointer, only_a_size_of_one_can_stretch,
                    what_cannot_be_held_is_unknown, text_is_python, formulas_keep_their_values,
                    proofs_hold_at_every_point);
}
