/* What the parts of `fold` share. */
#pragma once

#include "ir/build/builder.h"
#include "passes/manager/pass.h"
#include "passes/simplify/constant_pool.h"

typedef enum {
    OO_FOLD_CONSTANT,
    OO_FOLD_SHAPE,
    OO_FOLD_IF,
    OO_FOLD_LOOP,
    OO_FOLD_SEQUENCE,
    OO_FOLD_SPLIT_SEQUENCE,
    OO_FOLD_OPTIONAL,
    OO_FOLD_RULE_COUNT,
} oo_fold_rule;

/* What `skip=` calls them. */
extern const char *const oo_fold_rule_names[OO_FOLD_RULE_COUNT + 1];

typedef struct oo_candidate oo_candidate;

typedef struct {
    oo_run *run;
    bool skipped[OO_FOLD_RULE_COUNT];
    oo_constant_pool pool;
    oo_map part_counts; /* by the name of the weight that they were cut from */

    /* These last for one sweep over the model. */
    oo_arena *arena;
    int64_t stored_bytes;
    oo_map candidate_of_node;
    OO_VEC(oo_candidate *) candidates;
} oo_folder;

/* A node whose results are known, or can be computed, but would take more room than it frees. */
struct oo_candidate {
    oo_node *node;
    const oo_tensor **results; /* NULL if it reads a narrow weight, which is to stay so */
    oo_fold_rule rule;
    oo_value *origin; /* the stored tensor that the results are most like */
    bool from_weight;
    bool is_part; /* the results were cut from the origin */
    struct oo_group *group;
};

/* NULL unless the node is a candidate with results. Accepts NULL. */
oo_candidate *oo_find_candidate(const oo_folder *folder, const oo_node *node);
/* The tensor that a value is known to equal, stored or not; or NULL. */
const oo_tensor *oo_foreseen_constant(const oo_folder *folder, const oo_value *value);
/* Folds the node now if that costs nothing, and otherwise notes it if it is a candidate. */
void oo_fold_values(oo_folder *folder, oo_node *node);
/* Replaces those results of the candidates that others use, and removes their nodes. */
void oo_fold_candidates(oo_folder *folder, oo_candidate *const *candidates, int count);

/* The budget. */
int64_t oo_stored_bytes(oo_graph *graph);
bool oo_is_matrix_weight(const oo_tensor *tensor);
/* Whether the node's results, by their inferred shapes, are small enough to be worth computing. */
bool oo_may_fit_budget(const oo_folder *folder, const oo_node *node,
                       const oo_tensor *const *inputs);
bool oo_folds_for_free(const oo_candidate *candidate);
/* Something other than a candidate needs the value. */
bool oo_is_needed(const oo_folder *folder, const oo_value *value);
/* After a sweep: folds the groups of candidates that the budget pays for. */
void oo_spend_budget(oo_folder *folder);

/* New nodes follow the one that they replace, so that a sweep meets them. The caller closes the
 * builder's arena. */
oo_builder oo_builder_after(oo_node *node);
/* Each returns whether it replaced the node. */
bool oo_fold_if(oo_folder *folder, oo_node *node);
bool oo_fold_loop(oo_folder *folder, oo_node *node);
bool oo_fold_sequence(oo_folder *folder, oo_node *node);
bool oo_fold_split_sequence(oo_folder *folder, oo_node *node);
bool oo_fold_optional(oo_folder *folder, oo_node *node);
