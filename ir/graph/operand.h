/* Reading a node in one way, whatever its opset.
 *
 * Some operands, such as Squeeze's axes, moved from an attribute to an input. They are addressed
 * here by their input position in the newest opset, and found wherever the node keeps them. */
#pragma once

#include "ir/graph/value_queries.h"

/* What that version, which may be NULL, has in place of an attribute that came later with another
 * default; or NULL. */
const oo_attr *oo_former_value(const oo_schema *schema, const char *name);
/* The node's attribute, else its version's default or former value, else the newest version's
 * default; or NULL. */
const oo_attr *oo_get_attr(const oo_node *node, const char *name);
/* The same without a runtime's defaults, which users' rules and plugins have never been shown. */
const oo_attr *oo_get_users_attr(const oo_node *node, const char *name);
int64_t oo_get_int(const oo_node *node, const char *name, int64_t otherwise);
float oo_get_float(const oo_node *node, const char *name, float otherwise);
const char *oo_get_string(const oo_node *node, const char *name, const char *otherwise);
bool oo_attr_is(const oo_node *node, const char *name, const char *value);
/* Empty if absent. */
oo_ints oo_get_ints(const oo_node *node, const char *name);
/* One entry of such a list; zero past its end, as Scan has it for its axes and directions. */
int64_t oo_get_listed_int(const oo_node *node, const char *name, int index);
oo_graph *oo_get_graph(const oo_node *node, const char *name);

/* Set if that version keeps input `index` of the newest one in an attribute. */
const oo_moved_operand *oo_operand_in_attr(const oo_schema *schema, int index);

bool oo_has_operand(const oo_node *node, int index);
/* False if it is absent or not a small constant. Lists last as long as the context. */
bool oo_operand_ints(const oo_node *node, int index, oo_ints *values);
bool oo_operand_number(const oo_node *node, int index, double *value);

/* The node computes something other than the newest version would with the same operands, as
 * Softmax did before opset 13. Text rules never match it. */
bool oo_has_old_meaning(const oo_node *node);

/* The axis of its first operand that a MatMul or Gemm sums over: -1 or -2. */
int oo_summed_axis(const oo_node *product);

/* A reduction's axes, ascending and not negative, after its defaults. False if not known. */
bool oo_reduced_axes(const oo_node *node, oo_ints *axes);
