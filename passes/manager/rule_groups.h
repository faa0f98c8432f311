/* The rules that a pipeline has: the user's, then the built-in text, then the built-in C. */
#pragma once

#include "base/names.h"
#include "passes/manager/pass.h"
#include "patterns/driver.h"

/* The group of the rewrites in --rules files. */
#define OO_USER_REWRITES "rewrite"

/* Made on first use. */
oo_ruleset *oo_session_rules(oo_session *session);
/* Loads the group on first use. */
const oo_rule_group *oo_rules_of(oo_run *run, const char *group);
/* What the pass's `skip=` can name, once each, in the run's scratch arena. */
oo_names oo_skippable_rules(oo_run *run, const oo_pass *pass);
/* Honours the pass's `skip=`, counts firings and explains misses. Its `user` is the run. */
oo_rewriter oo_rewriter_for(oo_run *run, const oo_rule_group *rules, unsigned allowed);
/* Rewrites the main graph with a group, less the rules that the pass's `skip=` names. */
void oo_apply_rules(oo_run *run, const char *group, unsigned allowed);
