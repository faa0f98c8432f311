/* --explain: where one rule nearly matched, and why it did not. */
#pragma once

#include "passes/manager/session.h"
#include "patterns/rule.h"

/* Keeps the latest reason for each node, if this is the rule that the session explains. */
void oo_explain_miss(oo_run *run, const oo_rule *rule, const oo_node *node, const char *why);

typedef struct {
    const char *node, *place, *why;
} oo_near_miss;

typedef struct {
    const char *rule;
    int64_t matched;
    OO_VEC(oo_near_miss) misses; /* of the nodes that are still there */
} oo_rule_account;

/* After a pipeline that explained a rule: gives the reasons, and adds the first to the summary.
 * Fails if no pass had such a rule. */
oo_rule_account oo_report_explanation(oo_session *session);
