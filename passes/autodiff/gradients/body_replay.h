/* A forward body, computed again inside a subgraph of the backward pass and differentiated there.
 *
 * What the copy cannot compute, its inputs and its random numbers, has a stand-in: a value that
 * nothing defines yet. The caller defines those that the backward pass turns out to use. */
#pragma once

#include "ir/graph/clone.h"
#include "passes/autodiff/tape.h"

typedef struct {
    oo_value *original; /* in the forward body */
    oo_value *value;
} oo_stand_in;

typedef struct {
    oo_backward *step;
    oo_graph *forward;
    oo_builder *b;
    oo_cloner cloner;
    OO_VEC(oo_stand_in) stand_ins;
    oo_tape *tape;
} oo_replay;

oo_replay oo_replay_new(oo_backward *step, oo_graph *forward, oo_builder *b);
/* A value of that type, less the sizes that only the forward body can name. */
oo_value *oo_replay_blank(oo_replay *replay, const oo_type *type);
/* Makes a stand-in for `original`. If that has been copied, the stand-in takes the copy's uses. */
oo_value *oo_replay_stand_in(oo_replay *replay, oo_value *original, const oo_type *type);
/* Copies the body, whose inputs must be bound, and makes the tape. */
void oo_replay_copy(oo_replay *replay);
/* The copy of one of the forward body's outputs. */
oo_value *oo_replay_output(const oo_replay *replay, int index);
/* Once the subgraph has its outputs: removes what they do not need, and has the rest inferred anew
 * with its owner. False, with the step's `why_not` set, if what is left would draw random numbers.
 */
bool oo_replay_prune(oo_replay *replay);
