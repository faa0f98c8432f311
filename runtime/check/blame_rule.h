/* Differentiating each node of a joint graph alone, at the values that it met, to find a wrong
 * gradient rule. */
#pragma once

#include "passes/manager/session.h"
#include "runtime/check/finite_differences.h"

typedef struct {
    int probed;
    const oo_node *node; /* the last one whose gradient is wrong; or NULL */
    const char *rule;
} oo_probe_result;

/* Uses up `joint`. Nodes that are random or have steps are passed over, unless the user gave their
 * rule. */
oo_probe_result oo_probe_operators(oo_session *session, const oo_runtime *runtime, oo_model *joint,
                                   oo_trial *trial);
