#include "io/io.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"
#include "ir/infer/sizes.h"
#include "tests/unit/support.h"

static oo_value *output(const oo_model *model, int index)
{
    return model->graph->outputs.items[index]->use.value;
}

static const char *size_text(const oo_model *model, int index, int axis)
{
    const char *text = oo_dim_text(test_ctx, oo_dim_of(output(model, index), axis));
    return text ? text : "?";
}

PROTECTED_TEST(every_standard_operator_has_a_rule)
{
    for (oo_op op = OO_OP_UNKNOWN + 1; op < OO_OP_COUNT; op++)
        ck_assert_msg(oo_standard_operators[op]->infer, "%s", oo_op_name(op));
    ck_assert(!oo_standard_operators[OO_OP_UNKNOWN]->infer);
}

PROTECTED_TEST(a_second_run_finds_the_same_objects)
{
    oo_model *model =
        inferred("g (float[?] x) => (p, y, s) { p = NonZero (x) y = Abs (p) s = Shape (y) }");
    ck_assert(oo_same_shape(output(model, 0), output(model, 1)));
    ck_assert(
        !oo_dim_equal(oo_dim_of(output(model, 0), 1), oo_dim_of(model->graph->inputs.items[0], 0)));
    const oo_value before = *output(model, 2);
    oo_invalidate_inference(model);
    oo_infer_model(model);
    ck_assert(before.contents && before.contents == output(model, 2)->contents);
    ck_assert(before.type == output(model, 2)->type);
}

PROTECTED_TEST(an_edit_reaches_its_users)
{
    oo_model *model = inferred("g (float[a] x, float[b] z) => (y) { t = Relu (x) y = Neg (t) }");
    oo_set_input(model->graph->first, 0, model->graph->inputs.items[1]);
    oo_infer_model(model);
    ck_assert_str_eq(size_text(model, 0, 0), "b");
}

PROTECTED_TEST(inference_allows_for_a_zero_in_a_target)
{
    oo_model *model = inferred("g (float[a,b] x, float[c,d] z) => (y, w) { s = Shape (z)"
                               " y = Reshape (x, s) w = Reshape <allowzero = 1> (x, s) }");
    ck_assert_str_eq(size_text(model, 0, 0), "?");
    ck_assert_str_eq(size_text(model, 1, 0), "c");
    oo_assume(model, OO_ASSUME_NONZERO, NULL);
    oo_infer_model(model);
    ck_assert_str_eq(size_text(model, 0, 0), "c");
}

PROTECTED_TEST(inference_allows_for_nearly_empty_inputs)
{
    oo_model *model =
        inferred("g (float[n,4,w] x) => (y, p) <int64[1] one = {1}> {"
                 " count = Size (x) end = Reshape (count, one) y = Slice (x, one, end, one)"
                 " p = MaxPool <kernel_shape = [2], strides = [2]> (x) }");
    ck_assert_int_eq(oo_static_dim(output(model, 0), 1), -1);
    ck_assert_str_eq(size_text(model, 1, 2), "?");
    oo_assume(model, OO_ASSUME_NONZERO, NULL);
    oo_infer_model(model);
    ck_assert_int_eq(oo_static_dim(output(model, 0), 1), 3);
    ck_assert_str_eq(size_text(model, 1, 2), "w//2");
}

PROTECTED_TEST(formulas_on_inputs_are_read_with_care)
{
    oo_model *model = inferred("g (float[a,b,c,d,e] x) => (x) {}");
    static const char *const names[] = {"16*n", "batch-size", "?", "n + 1", "n"};
    const oo_dim *dims[OO_COUNT(names)];
    for (int i = 0; i < OO_COUNT(names); i++)
        dims[i] = oo_dim_symbol(test_ctx, names[i]);
    oo_value *x = output(model, 0);
    oo_make_input(x, oo_tensor_type(test_ctx, OO_FLOAT, OO_COUNT(names), dims));
    oo_infer_model(model);
    ck_assert(oo_dim_of(x, 0) != oo_dim_affine(test_ctx, oo_dim_of(x, 4), 16, 0));
    oo_assume(model, OO_ASSUME_EQUAL, NULL);
    oo_infer_model(model);
    ck_assert(oo_dim_of(x, 0) == oo_dim_affine(test_ctx, dims[4], 16, 0));
    ck_assert(oo_dim_of(x, 1) == dims[1] && oo_dim_of(x, 3) == dims[3]);
    ck_assert(oo_dim_is_nameless(oo_dim_of(x, 2)));
}

PROTECTED_TEST(only_what_is_certain_becomes_known)
{
    oo_model *model = inferred("g (float[n,3] x) => (wide, narrow, fixed, noise) <float k = {2}> {"
                               " s = Shape (x) wide = Cast <to = 7> (s) narrow = Cast <to = 6> (s)"
                               " fixed = Sqrt (k) noise = RandomNormalLike (k) }");
    ck_assert(output(model, 0)->contents[0] && !output(model, 0)->known);
    ck_assert(!output(model, 1)->contents[0] && oo_dim_is(output(model, 1)->contents[1], 3));
    ck_assert(output(model, 2)->known && !output(model, 3)->known);
}

PROTECTED_TEST(declarations_speak_for_unknown_operators_alone)
{
    oo_model *model = inferred("g (float[n] x, int64[k] s) => (float[n,2] y, float[5,6] z) {"
                               " y = acme.Warp (x) z = Reshape (x, s) }");
    ck_assert_str_eq(size_text(model, 0, 0), "n");
    ck_assert(oo_rank(output(model, 1)) == 2 && oo_static_dim(output(model, 1), 0) == -1);
}

PROTECTED_TEST(a_size_born_in_a_loop_differs_between_items)
{
    oo_model *model = inferred(
        "g (float[n] x, int64 trips, int64 i, int64 j) => (a, b) { e = SequenceEmpty <dtype = 7> ()"
        " all = Loop (trips, \"\", e) <body = step (int64 at, bool go, s) => (go, t) {"
        " r = RandomNormalLike (x) k = Relu (r) p = NonZero (k) t = SequenceInsert (s, p) }>"
        " a = SequenceAt (all, i) b = SequenceAt (all, j) }");
    ck_assert_int_eq(oo_static_dim(output(model, 0), 0), 1);
    ck_assert(!oo_same_shape(output(model, 0), output(model, 1)));
}

Suite *test_suite(void)
{
    return SUITE_OF(
        "infer", every_standard_operator_has_a_rule, a_second_run_finds_the_same_objects,
        an_edit_reaches_its_users, inference_allows_for_a_zero_in_a_target,
        inference_allows_for_nearly_empty_inputs, formulas_on_inputs_are_read_with_care,
        only_what_is_certain_becomes_known, declarations_speak_for_unknown_operators_alone,
        a_size_born_in_a_loop_differs_between_items);
}
