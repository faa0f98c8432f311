/* The constant evaluator. It serves folding and inference; it is not a runtime. */
#pragma once

#include "ir/graph/model.h"

bool oo_can_evaluate(const oo_operator *record);

/* Computes a node from in-memory inputs, one for each of its own and NULL where omitted. The
 * shapes of the results are the node's inferred ones, which must be static, so the caller knows the
 * cost beforehand. False if the case is not covered, or if runtimes would fail or disagree on it.
 */
bool oo_evaluate(oo_arena *arena, const oo_node *node, const oo_tensor *const *inputs,
                 const oo_tensor **outputs);

/* The same from inputs that may be on disk. Large results are recipes, computed when they are read,
 * so this costs neither their memory nor, unless the elements decide, a read of the inputs. The
 * results, and the inputs, last as long as the context. */
bool oo_evaluate_lazily(const oo_node *node, const oo_tensor *const *inputs,
                        const oo_tensor **outputs);
