#include "passes/lower/decompose/decompose_node.h"

#include "passes/manager/rule_groups.h"

typedef struct {
    oo_run *run;
    const char *why_not;
} single_attempt;

static void note_miss(void *user, const oo_rule *rule, const oo_node *node, const char *why)
{
    (void)rule;
    (void)node;
    single_attempt *attempt = user;
    attempt->why_not = oo_strdup(attempt->run->ctx->arena, why);
}

static void count_attempt(void *user, const oo_rule *rule)
{
    oo_count_rule(((single_attempt *)user)->run, rule->name);
}

bool oo_decompose_into(oo_run *run, oo_node *node, oo_value **results, const char **why_not)
{
    single_attempt attempt = {run, *why_not};
    oo_rewriter rewriter = {.rules = oo_rules_of(run, "decompose"),
                            .allowed = OO_DECOMPOSITION_FLAGS,
                            .lowers = true,
                            .applied = count_attempt,
                            .missed = note_miss,
                            .user = &attempt};
    bool replaced = oo_rewrite_node(&rewriter, node, results);
    *why_not = attempt.why_not;
    return replaced;
}

bool oo_decompose_node(oo_run *run, oo_node *node)
{
    const char *why_not = NULL;
    return oo_decompose_into(run, node, NULL, &why_not);
}
