#include "passes/manager/explain.h"

#include "base/strings.h"
#include "ir/graph/verify.h"
#include "passes/manager/rule_groups.h"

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
    if (!session->explanation) {
        session->explanation = OO_NEW(arena, struct oo_explanation);
        session->explanation->by_node.arena = arena;
    }
    void **slot = oo_map_pointer_slot(&session->explanation->by_node, node);
    if (!*slot) {
        *slot = OO_NEW(arena, miss);
        OO_PUSH(arena, &session->explanation->misses, *slot);
    }
    *(miss *)*slot = (miss){node, oo_strdup(arena, why)};
}

static void require_rule(oo_session *session)
{
    oo_arena *arena = session->ctx->arena;
    const oo_rule_list *rules = oo_ruleset_all(oo_session_rules(session));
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

void oo_report_explanation(oo_session *session)
{
    if (!session->explained_rule)
        return;
    require_rule(session);
    oo_run run = {.ctx = session->ctx, .session = session};
    oo_arena *arena = run.ctx->arena;
    const oo_rule_count *fired =
        oo_map_get_name(&session->rule_count_index, session->explained_rule);
    int left = 0;
    for (int i = 0; session->explanation && i < session->explanation->misses.count; i++) {
        const miss *near = session->explanation->misses.items[i];
        if (!near->node->removed && left++ < MOST_SHOWN)
            oo_report(&run, "%s does not match %s in %s: %s", session->explained_rule,
                      oo_node_label(arena, near->node), oo_graph_place(arena, near->node->graph),
                      near->why);
    }
    oo_report(&run, "%s matched %" PRId64 " and missed %d of the nodes with its root operator",
              session->explained_rule, fired ? fired->count : 0, left);
}
