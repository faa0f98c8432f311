/* --explain: where one rule nearly matched, and why it did not. */
#pragma once

#include "passes/manager/session.h"
#include "patterns/rule.h"

/* Keeps the latest reason for each node, if this is the rule that the session explains. */
void oo_explain_miss(oo_run *run, const oo_rule *rule, const oo_node *node, const char *why);
/* After the pipeline: adds the reasons to the summary. Fails if no pass had such a rule. */
void oo_report_explanation(oo_session *session);
