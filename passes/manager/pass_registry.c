/* The passes that a session knows. */
#include <string.h>

#include "base/strings.h"
#include "passes/manager/rule_groups.h"
#include "passes/manager/session.h"
#include "targets/description.h"

#define OO_REGISTERED(name) extern const oo_pass name;
#include "generated/oo_pass.list"
#undef OO_REGISTERED

static const oo_pass *const built_in[] = {
#define OO_REGISTERED(name) &name,
#include "generated/oo_pass.list"
#undef OO_REGISTERED
    NULL,
};

oo_session *oo_session_new(oo_ctx *ctx)
{
    oo_session *session = OO_NEW(ctx->arena, oo_session);
    session->ctx = ctx;
    if (!ctx->target)
        ctx->target = oo_default_target(oo_session_rules(session));
    session->tally.rule_count_index.arena = ctx->arena;
    for (const oo_pass *const *pass = built_in; *pass; pass++)
        oo_register_pass(session, *pass);
    return session;
}

void oo_register_pass(oo_session *session, const oo_pass *pass)
{
    oo_ctx *ctx = session->ctx;
    bool reserved = strcmp(pass->name, "none") == 0 || strcmp(pass->name, "repeat") == 0;
    for (int i = 0; i < session->passes.count; i++) {
        const oo_pass **known = &session->passes.items[i];
        if ((*known)->yields_name && strcmp((*known)->name, pass->name) == 0) {
            *known = pass;
            return;
        }
    }
    if (reserved || oo_find_pass(session, pass->name))
        oo_fail(ctx, OO_ERROR_USAGE, "the pass name %s is taken",
                oo_quoted(ctx->arena, pass->name));

    OO_PUSH(ctx->arena, &session->passes, pass);
    const oo_pass **passes = session->passes.items;
    int at = session->passes.count - 1;
    for (; at > 0 && strcmp(passes[at - 1]->name, pass->name) > 0; at--)
        passes[at] = passes[at - 1];
    passes[at] = pass;
}

const oo_pass *oo_find_pass(const oo_session *session, const char *name)
{
    for (int i = 0; i < session->passes.count; i++)
        if (strcmp(session->passes.items[i]->name, name) == 0)
            return session->passes.items[i];
    return NULL;
}

const char *oo_suggest_pass(const oo_session *session, const char *name)
{
    oo_arena *arena = session->ctx->arena;
    int count = session->passes.count;
    const char **names = OO_NEW_ARRAY(arena, const char *, count + 2);
    for (int i = 0; i < count; i++)
        names[i] = session->passes.items[i]->name;
    names[count] = "none";
    names[count + 1] = "repeat";
    const char *nearest = oo_nearest(arena, name, names, count + 2);
    return nearest ? oo_format(arena, "did you mean %s?", nearest) : "--list-passes shows them all";
}

const oo_pass *oo_require_pass(const oo_session *session, const char *name)
{
    oo_arena *arena = session->ctx->arena;
    const oo_pass *pass = oo_find_pass(session, name);
    if (pass)
        return pass;
    const char *message = oo_format(arena, "unknown pass %s", oo_quoted(arena, name));
    const char *hint = oo_suggest_pass(session, name);
    oo_raise(session->ctx,
             (oo_diagnostic){.status = OO_ERROR_USAGE, .message = message, .hint = hint});
}
