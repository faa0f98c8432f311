#include "passes/manager/explain.h"

#include "base/strings.h"
#include "ir/graph/verify.h"

#include <inttypes.h>

enum {
    MOST_SHOWN = 20
};

typedef struct {
    const oo_node *node;
    const char *why;
} miss;

struct oo_explanation {
    oo_map by_node;
    OO_VEC(miss *) misses;
};

void oo_explain_miss(oo_run *run, const oo_rule *rule, const oo_node *node, const char *why)
{
    oo_session *session = run->session;
    oo_arena *arena = run->ctx->arena;
    if (!session->explained_rule || !oo_same_text(rule->name, session->explained_rule))
        return;
    if (!session->tally.explanation) {
        session->tally.explanation = OO_NEW(arena, struct oo_explanation);
        session->tally.explanation->by_node.arena = arena;
    }
    void **slot = oo_map_pointer_slot(&session->tally.explanation->by_node, node);
    if (!*slot) {
        *slot = OO_NEW(arena, miss);
        OO_PUSH(arena, &session->tally.explanation->misses, *slot);
    }
    *(miss *)*slot = (miss){node, oo_strdup(arena, why)};
}

static void require_rule(oo_session *session)
{
    oo_arena *arena = session->ctx->arena;
    const oo_rule_list *rules =
        session->rules ? oo_ruleset_all(session->rules) : &(oo_rule_list){0};
    const char **names = OO_NEW_ARRAY(arena, const char *, rules->count);
    for (int i = 0; i < rules->count; i++) {
        names[i] = rules->items[i]->name;
        if (oo_same_text(names[i], session->explained_rule))
            return;
    }
    const char *nearest = oo_nearest(arena, session->explained_rule, names, rules->count);
    oo_raise(
        session->ctx,
        (oo_diagnostic){.status = OO_ERROR_USAGE,
                        .message = oo_format(arena, "--explain: this pipeline has no rule %s",
                                             oo_quoted(arena, session->explained_rule)),
                        .hint = nearest ? oo_format(arena, "did you mean %s?", nearest) : NULL});
}

static oo_rule_account account_for(const oo_session *session)
{
    oo_arena *arena = session->ctx->arena;
    const oo_rule_count *fired =
        oo_map_get_name(&session->tally.rule_count_index, session->explained_rule);
    oo_rule_account account = {.rule = session->explained_rule,
                               .matched = fired ? fired->count : 0};
    for (int i = 0; session->tally.explanation && i < session->tally.explanation->misses.count;
         i++) {
        const miss *near = session->tally.explanation->misses.items[i];
        if (!near->node->removed)
            OO_PUSH(arena, &account.misses,
                    (oo_near_miss){oo_node_label(arena, near->node),
                                   oo_graph_place(arena, near->node->graph), near->why});
    }
    return account;
}

oo_rule_account oo_report_explanation(oo_session *session)
{
    require_rule(session);
    oo_rule_account account = account_for(session);
    oo_run run = {.ctx = session->ctx, .session = session};
    for (int i = 0; i < account.misses.count && i < MOST_SHOWN; i++) {
        oo_near_miss near = account.misses.items[i];
        oo_report(&run, "%s does not match %s in %s: %s", account.rule, near.node, near.place,
                  near.why);
    }
    oo_report(&run, "%s matched %" PRId64 " and missed %d of the nodes with its root operator",
              account.rule, account.matched, account.misses.count);
    return account;
}
