/* Where a gradient can flow, as a kind of dependence for the activity analysis. */
#pragma once

#include "passes/analysis/activity.h"

/* The metadata key of an Identity that no gradient passes. Unlike a list of values, it survives
 * cloning. */
#define OO_DETACH_KEY "onnxopt.detach"

bool oo_is_detach_mark(const oo_node *node);
/* This `joint` or an earlier one built it for a backward pass. */
bool oo_is_backward_node(const oo_node *node);

/* Through floats and quantised levels, and not through shapes, indices or a detach mark. Every
 * float result of If, Loop or Scan counts as depending on all the node's operands, as its gradient
 * rule takes the node whole. */
extern const oo_dependence oo_by_gradient;
