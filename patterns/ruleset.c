#include "base/strings.h"
#include "patterns/syntax.h"

#include <string.h>

#define OO_REGISTERED(table) extern const oo_helper table[];
#include "generated/oo_helper.list"
#undef OO_REGISTERED

static const oo_helper *const helper_tables[] = {
#define OO_REGISTERED(table) table,
#include "generated/oo_helper.list"
#undef OO_REGISTERED
};

static void add_helper(oo_ruleset *set, oo_map *helpers, const oo_helper *helper)
{
    void **slot = oo_map_name_slot(helpers, helper->name);
    if (*slot)
        oo_fail(set->ctx, OO_ERROR_USAGE, "there are two rule helpers named %s", helper->name);
    *slot = (void *)helper;
    OO_PUSH(set->ctx->arena, &set->helper_names, helper->name);
}

oo_ruleset *oo_ruleset_new(oo_ctx *ctx)
{
    oo_ruleset *set = OO_NEW(ctx->arena, oo_ruleset);
    set->ctx = ctx;
    set->groups.arena = set->helpers.arena = set->user_helpers.arena = set->files.arena =
        ctx->arena;
    for (int i = 0; i < OO_COUNT(helper_tables); i++)
        for (const oo_helper *helper = helper_tables[i]; helper->name; helper++)
            add_helper(set, &set->helpers, helper);
    return set;
}

void oo_ruleset_add_helper(oo_ruleset *set, const oo_helper *helper)
{
    add_helper(set, &set->user_helpers, helper);
}

oo_rule_group *oo_ruleset_group(oo_ruleset *set, const char *name)
{
    void **slot = oo_map_name_slot(&set->groups, name);
    if (!*slot)
        *slot = OO_NEW(set->ctx->arena, oo_rule_group);
    return *slot;
}

static void index_under(oo_arena *arena, oo_rule_group *group, oo_op root, const oo_rule *rule)
{
    oo_rule_list *list = &group->by_root[root];
    int at = list->count;
    while (at > 0 && rule->from_user && !list->items[at - 1]->from_user)
        at--;
    if (at > 0 && list->items[at - 1] == rule)
        return;
    OO_PUSH(arena, list, rule);
    memmove(&list->items[at + 1], &list->items[at], (list->count - 1 - at) * sizeof(oo_rule *));
    list->items[at] = rule;
}

static void index_roots(oo_arena *arena, oo_rule_group *group, const oo_pattern *pattern,
                        const oo_rule *rule)
{
    for (int i = 0; i < pattern->ops.count; i++)
        index_under(arena, group, pattern->ops.items[i].op, rule);
    for (int i = 0; pattern->kind == OO_PATTERN_EITHER && i < pattern->parts.count; i++)
        index_roots(arena, group, pattern->parts.items[i], rule);
}

void oo_ruleset_add(oo_ruleset *set, const oo_rule *rule)
{
    oo_arena *arena = set->ctx->arena;
    oo_rule_group *group = oo_ruleset_group(set, rule->group);
    OO_PUSH(arena, &group->all, rule);
    OO_PUSH(arena, &set->all, rule);
    if (rule->text)
        index_roots(arena, group, rule->text->pattern, rule);
    else
        index_under(arena, group, rule->root, rule);
}

const oo_rule_list *oo_ruleset_all(const oo_ruleset *set)
{
    return &set->all;
}

static bool root_names(const oo_pattern *root, const char *domain, const char *name)
{
    for (int i = 0; i < root->ops.count; i++)
        if (oo_same_text(root->ops.items[i].domain, domain) &&
            oo_same_text(root->ops.items[i].name, name))
            return true;
    for (int i = 0; root->kind == OO_PATTERN_EITHER && i < root->parts.count; i++)
        if (root_names(root->parts.items[i], domain, name))
            return true;
    return false;
}

bool oo_rule_names_operator(const oo_rule *rule, const char *domain, const char *name)
{
    domain = oo_is_default_domain(domain) ? NULL : domain;
    return rule->text ? root_names(rule->text->pattern, domain, name)
                      : oo_same_text(rule->domain, domain) && oo_same_text(rule->op_type, name);
}

bool oo_group_names_operator(const oo_rule_group *group, const char *domain, const char *name)
{
    const oo_rule_list *rules = oo_rules_for(group, OO_OP_UNKNOWN);
    for (int i = 0; i < rules->count; i++)
        if (oo_rule_names_operator(rules->items[i], domain, name))
            return true;
    return false;
}
