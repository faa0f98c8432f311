/* What a tape knows of each value, and the forward sweep that finds it out. */
#pragma once

#include "passes/analysis/activity.h"
#include "passes/analysis/id_table.h"
#include "passes/autodiff/masked_gradients.h"

typedef struct {
    const oo_value *sink; /* a seeded value whose gradient has arrived here */
    oo_value *gradient;
    oo_mask mask; /* of the gradient */
    oo_hazard hazard;
    bool knows_hazard;
    int lowerings; /* how many decompositions deep it was made */
} oo_record;

typedef struct oo_records {
    oo_arena *arena;
    const oo_graph *graph;
    struct oo_records *outer; /* those of the graph that holds this one */
    oo_activity *varying;     /* what depends smoothly on a watched value */
    oo_activity *fed;         /* what depends on the elements of an input of the model */
    oo_id_table table;
} oo_records;

/* For the main graph. */
oo_records oo_records_new(oo_arena *arena, const oo_graph *graph);
/* For the nodes that a rule builds while `caller`'s tape runs, in the same graph or another. */
oo_records oo_records_for_rule(const oo_records *caller, const oo_graph *graph);
oo_record *oo_record_of(oo_records *records, const oo_value *value);
/* Records a node of the graph, which was made that many decompositions deep. */
void oo_step_forward(oo_records *records, oo_node *node, int lowerings);
/* `value` has no producer, and will hold elements of `original`, which an outer tape has recorded.
 */
void oo_record_stand_in(oo_records *records, const oo_value *value, const oo_value *original);
oo_hazard oo_hazard_of(oo_records *records, const oo_value *value);
