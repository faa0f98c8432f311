/* Reverse-mode differentiation of one graph. A rule for control flow clones a body into a new
 * subgraph and runs a tape of its own there. */
#pragma once

#include "passes/analysis/activity.h"
#include "passes/manager/pass.h"
#include "patterns/rule.h"

typedef struct oo_tape oo_tape;

/* Records the nodes that `b`'s graph has now; `b` builds at its end. */
oo_tape *oo_tape_new(oo_run *run, oo_builder *b);
/* The same for a subgraph that one of `outer`'s rules builds. */
oo_tape *oo_tape_inside(oo_tape *outer, oo_builder *b);
oo_run *oo_tape_owner(const oo_tape *tape);
/* Asks for the gradient of an input, an initializer or a value from an enclosing graph. */
void oo_tape_watch(oo_tape *tape, oo_value *value);
/* Says that a value without a producer will hold elements of `original`, from the forward pass, so
 * that it gets the same guards. */
void oo_tape_stand_in(oo_tape *tape, const oo_value *value, const oo_value *original);
/* Adds to the gradient arriving at a value. */
void oo_tape_seed(oo_tape *tape, oo_value *value, oo_value *gradient);
/* Builds the backward pass. Nodes without a rule are replaced by their decompositions first, so
 * hold forward values across this call only as graph outputs or other uses. */
void oo_tape_run(oo_tape *tape);
/* Of a watched value; NULL is zero. */
oo_value *oo_tape_gradient(oo_tape *tape, oo_value *value);
/* Once it runs: the values, also in subgraphs, that depend smoothly on a watched one. */
oo_activity *oo_tape_varying(const oo_tape *tape);

/* A rule can take its gradients from other nodes, which compute the same from the same operands.
 * It builds them between these two calls, and gives their result for each of the node's outputs. */
typedef struct {
    uint32_t first_node;
    bool shared_nodes;
} oo_substitute;
oo_substitute oo_substitute_begin(oo_backward *step);
bool oo_substitute_end(oo_backward *step, oo_substitute substitute, oo_value *const *results);
