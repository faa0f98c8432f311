/* Symbolic type and shape inference. It fills each value's `type`, `known` and `contents`.
 *
 * It never fails on a node that it cannot follow; it knows less. After it, every dimension of a
 * ranked tensor is non-NULL: a size without a formula gets a nameless symbol of its own. Entries of
 * `contents`, and dimensions inside containers, are NULL where unknown. */
#pragma once

#include "ir/graph/model.h"

/* Brings the main graph and its subgraphs up to date. Only stale nodes cost anything. */
void oo_infer_model(oo_model *model);
/* Infers one node, and its subgraphs, from what is known of its inputs. Users of outputs that
 * changed become stale. */
void oo_infer_node(oo_node *node);
/* Sets what is known of an input or initializer from its declaration or tensor. */
void oo_infer_source(oo_value *value);
/* Sets what is known of a value to just this type; its unknown sizes become symbols of its own. */
void oo_record_only_type(oo_value *value, const oo_type *type);

/* Without any shape or length. */
const oo_type *oo_shapeless_type(oo_ctx *ctx, const oo_type *type);
/* Without the sizes that are born in `graph`, and so mean nothing outside it. */
const oo_type *oo_type_outside(oo_ctx *ctx, const oo_type *type, const oo_graph *graph);
/* An inferred type as a file can hold it: formulas become dim_params, nameless sizes unknown. */
const oo_type *oo_declarable_type(oo_ctx *ctx, const oo_type *inferred);
/* Drops or corrects the declarations that inference contradicts, which runtimes refuse to load,
 * and types the outputs that have no type, and the sizes of each Resize. */
void oo_reconcile_declarations(oo_model *model);
/* Whether some element type, rank or constant size is declared wrongly. */
bool oo_has_stale_declarations(oo_model *model);
