/* What the passes of one pipeline share. */
#pragma once

#include "passes/manager/pass.h"

typedef struct {
    const char *rule;
    int64_t count;
} oo_rule_count;

/* What passes have done. Start one as `oo_tally tally = {.rule_count_index.arena = arena}`. */
typedef struct {
    OO_VEC(oo_rule_count *) rule_counts; /* in order of first firing */
    oo_map rule_count_index;
    OO_VEC(const char *) reports;
    struct oo_explanation *explanation;
} oo_tally;

/* Sees the model on either side of each pass that a pipeline names. */
typedef struct oo_pass_watcher {
    void (*before)(struct oo_pass_watcher *watcher, const oo_pass *pass, oo_model *model);
    void (*after)(struct oo_pass_watcher *watcher, const oo_pass *pass, oo_model *model);
} oo_pass_watcher;

struct oo_session {
    oo_ctx *ctx;
    OO_VEC(const oo_pass *) passes; /* by name */
    /* The built-in rules and the user's, parsed on first use: see passes/manager/rule_groups.h. */
    struct oo_ruleset *rules;
    oo_map loaded_rule_groups;

    const char *explained_rule;
    bool verify_each;
    /* Called after each pass that the pipeline names. */
    void (*after_pass)(void *user, const oo_pass *pass, oo_model *model, double seconds);
    /* Called after each firing of a rule, and with `rule` NULL after each pass and part of one. */
    void (*after_change)(void *user, const oo_run *run, const char *rule);
    void *user;
    struct oo_pass_watcher *watcher; /* or NULL */

    oo_tally tally;
};

/* Knows the built-in passes, and lives as long as the context. That gets the default target unless
 * it has one. */
oo_session *oo_session_new(oo_ctx *ctx);
/* Adds a pass, which must outlive the session. Fails if its name is taken. */
void oo_register_pass(oo_session *session, const oo_pass *pass);
/* NULL if there is none. */
const oo_pass *oo_find_pass(const oo_session *session, const char *name);
/* Fails instead, and shows the nearest names. */
const oo_pass *oo_require_pass(const oo_session *session, const char *name);
/* "did you mean ...?" for a name that is no pass's. */
const char *oo_suggest_pass(const oo_session *session, const char *name);
