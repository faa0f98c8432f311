/* What a tape knows of each value. The forward sweep is in records.c, the backward one in tape.c.
 */
#pragma once

#include "passes/autodiff/masked_gradients.h"
#include "passes/autodiff/tape.h"

typedef struct {
    const oo_value *source; /* a watched value that it depends on; NULL if there is none */
    const oo_value *sink;   /* a seeded value that depends on it */
    oo_value *gradient;
    oo_mask mask; /* of the gradient */
    oo_hazard hazard;
    bool knows_hazard;
    bool is_fed;   /* it depends on the elements of an input of the model */
    int lowerings; /* how many decompositions deep it was made */
} oo_record;

struct oo_tape {
    oo_run *run;
    oo_builder *b;
    uint32_t first_id; /* the nodes that it records have at least this id */
    oo_node *last;
    const oo_rule_group *rules;
    oo_arena *step_arena;
    oo_tape *outer;    /* of the graph that holds this one */
    oo_mask step_mask; /* what the current step works under */
    oo_values seeded;
    /* Records by value id, in pages, as a subgraph's tape sees few of the model's values. */
    oo_map pages;
};

oo_record *oo_record_of(oo_tape *tape, const oo_value *value);
/* Records a node of the tape's own graph, which was made that many decompositions deep. */
void oo_step_forward(oo_tape *tape, oo_node *node, int lowerings);
/* The watched value that reaches the node through this operand, if any. */
const oo_value *oo_source_through(oo_tape *tape, const oo_node *node, int index,
                                  const oo_value *operand);
oo_hazard oo_hazard_of(oo_tape *tape, const oo_value *value);
