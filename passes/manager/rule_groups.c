#include "passes/manager/rule_groups.h"

#include "passes/manager/explain.h"

#include <string.h>

#define OO_REGISTERED(table) extern const oo_rule table[];
#include "generated/oo_rule.list"
#undef OO_REGISTERED

static const oo_rule *const native_tables[] = {
#define OO_REGISTERED(table) table,
#include "generated/oo_rule.list"
#undef OO_REGISTERED
};

oo_ruleset *oo_session_rules(oo_session *session)
{
    if (!session->rules) {
        oo_ruleset *set = oo_ruleset_new(session->ctx);
        session->loaded_rule_groups.arena = session->ctx->arena;
        session->rules = set;
    }
    return session->rules;
}

const oo_rule_group *oo_rules_of(oo_run *run, const char *group)
{
    oo_ruleset *set = oo_session_rules(run->session);
    void **loaded = oo_map_name_slot(&run->session->loaded_rule_groups, group);
    if (*loaded)
        return *loaded;
    oo_ruleset_add_builtin(set, group);
    for (int i = 0; i < OO_COUNT(native_tables); i++)
        for (const oo_rule *rule = native_tables[i]; rule->name; rule++)
            if (strcmp(rule->group, group) == 0)
                oo_ruleset_add(set, rule);
    oo_rule_group *rules = oo_ruleset_group(set, group);
    for (oo_op op = 0; run->session->explained_rule && op < OO_OP_COUNT; op++)
        oo_rules_for(rules, op); /* so that the name is known, whatever the model holds */
    return *loaded = rules;
}

oo_names oo_skippable_rules(oo_run *run, const oo_pass *pass)
{
    oo_names names = {0};
    if (!pass->rules)
        return names;
    for (const char *const *name = pass->rules; *name; name++)
        OO_PUSH(run->scratch, &names, *name);
    const oo_rule_list *group = &oo_rules_of(run, pass->name)->all;
    oo_map listed = {.arena = run->scratch};
    for (int i = 0; i < group->count; i++) {
        void **slot = oo_map_name_slot(&listed, group->items[i]->name);
        if (!*slot)
            OO_PUSH(run->scratch, &names, group->items[i]->name);
        *slot = &listed;
    }
    return names;
}

static bool is_not_skipped(void *run, const oo_rule *rule, const oo_node *node)
{
    (void)node;
    return !oo_is_skipped(run, rule->name);
}

static void count_firing(void *run, const oo_rule *rule)
{
    oo_count_rule(run, rule->name);
}

static void explain(void *run, const oo_rule *rule, const oo_node *node, const char *why)
{
    oo_explain_miss(run, rule, node, why);
}

oo_rewriter oo_rewriter_for(oo_run *run, const oo_rule_group *rules, unsigned allowed)
{
    return (oo_rewriter){.rules = rules,
                         .allowed = allowed,
                         .accept = oo_argument_at(run, "skip", 0) ? is_not_skipped : NULL,
                         .applied = count_firing,
                         .missed = run->session->explained_rule ? explain : NULL,
                         .user = run};
}

void oo_apply_rules(oo_run *run, const char *group, unsigned allowed)
{
    oo_rewriter rewriter = oo_rewriter_for(run, oo_rules_of(run, group), allowed);
    oo_rewrite_graph(&rewriter, run->model->graph);
}
