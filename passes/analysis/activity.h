/* Activity analysis: which values depend on some sources, and which values some sinks depend on.
 *
 * Both directions go through subgraphs, captured values and the state that a loop carries. A call
 * of a function counts as one operator. The time is linear in the size of the graph, times the
 * depth to which subgraphs nest, and nothing recurses along a chain of nodes. */
#pragma once

#include "ir/graph/model.h"

/* A node's operands: its inputs, and then the values that its subgraphs capture. */
oo_values oo_operands_of(oo_arena *arena, const oo_node *node);
/* A float tensor, a container of those, or of unknown type. */
bool oo_carries_gradient(const oo_value *value);

/* If, Loop or Scan: the analysis knows which ports of its subgraphs go with which of its own. Any
 * other node may give its subgraphs any of its operands, and make any of its results from theirs.
 */
bool oo_has_known_bodies(const oo_node *node);

/* How a subgraph of such a node is joined to it. */
typedef struct {
    /* Input i of the node feeds input i of the body, from this one on. A Loop's counter and
     * condition come first, and are the same whatever the operands are. */
    int first_input;
    int first_output; /* the one behind the node's first result; a Loop's condition precedes it */
    int64_t carried;  /* how many outputs, from the first, are the next iteration's first inputs */
} oo_wiring;

oo_wiring oo_wiring_of(const oo_graph *subgraph);

/* Kinds of dependence. */

/* How dependence enters a node through an operand, or leaves it through a result. */
typedef enum {
    OO_PASSAGE_CLOSED,
    OO_PASSAGE_OPEN,
    /* For quantised numbers. Such an operand is open, and such a result depends only on those. */
    OO_PASSAGE_LEVELS,
    /* It is joined to the rest of the node only by the paths through the node's subgraphs, and by
     * that from a loop's initial state to its final one. */
    OO_PASSAGE_SUBGRAPHS,
} oo_passage;

typedef struct {
    /* For a captured value, `index` is at least the number of the node's inputs. */
    oo_passage (*enters)(const oo_node *node, int index, const oo_value *operand);
    oo_passage (*leaves)(const oo_value *result);
} oo_dependence;

/* Each result of a node needs all its operands, because the node runs as a whole. */
extern const oo_dependence oo_by_any_use;
/* The elements are read, and not only the shape or the type. */
extern const oo_dependence oo_by_elements;
/* The third kind, oo_by_gradient, is in passes/autodiff/gradient_flow.h, beside the conventions for
 * quantised values that it follows. */

/* The analysis. */

typedef struct oo_activity oo_activity;

/* Forwards: add the sources, which lie in a graph or around it, and then step over its nodes in
 * their order. A node that is made later can be stepped over then, before its readers are. */
oo_activity *oo_activity_new(oo_arena *arena, const oo_dependence *kind);
void oo_activity_add_source(oo_activity *activity, const oo_value *source);
/* Finds which of the node's results, and of the values in its subgraphs, depend on a source. */
void oo_activity_step(oo_activity *activity, const oo_node *node);

/* Backwards: what the sinks depend on within `graph` and the graphs inside it. What `graph`
 * captures is found, but not followed. With `among`, paths keep to the values that are active
 * there. */
oo_activity *oo_activity_behind(oo_arena *arena, const oo_dependence *kind, const oo_graph *graph,
                                oo_values sinks, oo_activity *among);

/* A source that the value depends on, or a sink that depends on it. NULL if it is not active, and
 * for NULL. Of several sources, a node of the stepped graph passes on that of its first active
 * operand. */
const oo_value *oo_activity_origin(oo_activity *activity, const oo_value *value);
/* The operand is active, and enters the node. */
bool oo_activity_enters(oo_activity *activity, const oo_node *node, int index,
                        const oo_value *operand);
/* One of the node's results is active. */
bool oo_activity_has_result(oo_activity *activity, const oo_node *node);
