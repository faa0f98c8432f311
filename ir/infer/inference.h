/* What the parts of inference share, and the rules for control flow use. */
#pragma once

#include "ir/infer/shape_rule.h"

/* A call of a local function whose body is being inferred. */
typedef struct oo_call_frame {
    const oo_node *call;
    const oo_function *function;
    oo_map omitted; /* the body's inputs that the call leaves out */
    const struct oo_call_frame *caller;
} oo_call_frame;

struct oo_inference {
    oo_ctx *ctx;
    oo_arena *scratch; /* reset after each node */
    const oo_call_frame *frame;
    int depth;           /* of graphs, through calls too */
    int loop_depth;      /* of loops whose state is being searched for a fixed point */
    int64_t call_budget; /* the nodes that may still be inferred inside functions */
};

/* Infers the initializers and stale nodes of a graph whose inputs are set. */
void oo_infer_graph(oo_inference *inference, oo_graph *graph);
void oo_infer_call(oo_site *site, const oo_function *function);
/* The node as the current call sees it: itself, or a resolved copy in the scratch arena. */
const oo_node *oo_node_in_call(oo_inference *inference, const oo_node *node);

/* Fills the findings' `known` and `contents` from the inputs', once the outputs have their types.
 */
void oo_infer_elements(oo_site *site);
void oo_infer_arithmetic(oo_site *site);

/* These record a finding on a value, and make its users stale if that is news. They keep nothing
 * that the finding points to, except `container`. The type comes first; `like` may share its own.
 */
void oo_record_type(oo_value *value, oo_finding *finding, const oo_type *like);
void oo_record_elements(oo_value *value, const oo_finding *finding);
oo_finding oo_finding_of(const oo_type *type);

typedef enum {
    OO_TRUST_RANK,      /* element types and ranks */
    OO_TRUST_CONSTANTS, /* and constant sizes */
} oo_trust;
/* What the value's declaration says, as far as it is trusted; or NULL. */
const oo_type *oo_declared_type(const oo_value *value, oo_trust trust);
/* The same with constant sizes, and with a symbol for each size that has a name. */
oo_finding oo_declared_finding(const oo_value *value);

/* What is true of a value that has either type. */
const oo_type *oo_common_type(oo_ctx *ctx, const oo_type *a, const oo_type *b);
/* Yields what is known of a graph's output, less those sizes. */
void oo_yield_graph_output(oo_site *site, int output, const oo_graph *graph, int index);
/* The same of the elements alone, of any value that the graph can see. */
void oo_yield_inner_elements(oo_site *site, int output, const oo_graph *graph,
                             const oo_value *value);
/* With `map` applied to every size, at any depth; the type itself if that changes nothing. */
typedef const oo_dim *oo_dim_map(oo_ctx *ctx, const oo_dim *dim, const void *argument);
const oo_type *oo_map_dims(oo_ctx *ctx, const oo_type *type, oo_dim_map *map, const void *argument);
const oo_type *oo_sequence_type(oo_ctx *ctx, const oo_type *element, const oo_dim *length);
/* The number of entries in a sequence type's `items`. */
int oo_item_count(const oo_type *sequence);
