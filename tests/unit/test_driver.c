/* How much work the rule driver does, counted in attempts. */
#include "io/io.h"
#include "ir/infer/infer.h"
#include "patterns/driver.h"
#include "tests/unit/support.h"

static bool count_attempt(void *attempts, const oo_rule *rule, const oo_node *node)
{
    (void)rule;
    (void)node;
    ++*(int *)attempts;
    return true;
}

/* The backward pass of a chain of products. The Expand can sink past a link only once the link's
 * second reader, which comes later, has let go of it. */
static int attempts_on_chain(int links)
{
    oo_buffer text = {.arena = test_ctx->arena};
    oo_append_text(&text, "<ir_version: 10, opset_import: [\"\" : 18]>\n"
                          "g (float[N,4] x, float[4] w, float seed) => (float[N,4] y) {\n"
                          "size = Shape (x) g0 = Expand (seed, size) s0 = Neg (x)\n");
    for (int i = 0; i < links; i++)
        oo_appendf(&text, "g%d = Mul (g%d, w) p%d = Mul (g%d, x) s%d = Add (s%d, p%d)\n", i + 1, i,
                   i, i, i + 1, i, i);
    oo_appendf(&text, "y = Add (s%d, g%d) }", links, links);
    oo_model *model = oo_load_memory(test_ctx, oo_buffer_text(&text), text.size, "model", NULL);
    oo_ruleset *set = oo_ruleset_new(test_ctx);
    oo_ruleset_add_builtin(set, "canonicalize");
    oo_infer_model(model);
    int attempts = 0;
    oo_rewrite_graph(&(oo_rewriter){.rules = oo_ruleset_group(set, "canonicalize"),
                                    .accept = count_attempt,
                                    .user = &attempts},
                     model->graph);
    OO_FOR_EACH_NODE (node, model->graph)
        ck_assert_int_ne(node->op, OO_OP_Expand);
    return attempts;
}

PROTECTED_TEST(rewrites_that_enable_earlier_ones_take_linear_work)
{
    ck_assert_int_le(attempts_on_chain(200), 11 * attempts_on_chain(20));
}

Suite *test_suite(void)
{
    return SUITE_OF("driver", rewrites_that_enable_earlier_ones_take_linear_work);
}
