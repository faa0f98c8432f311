/* Making a forward Loop or Scan keep what a value of its body was in each iteration. Both functions
 * that save give the node more outputs; infer it again before reading those. */
#pragma once

#include "ir/build/builder.h"

typedef struct oo_history oo_history;

/* Proven to be a tensor of one shape in all iterations of `body`. */
bool oo_keeps_shape(const oo_value *value, const oo_graph *body);
/* As a new scan output, which is returned. `body` builds at the end of the forward body. */
oo_value *oo_save_stacked(oo_builder *body, oo_value *value);
/* For a Loop, and any value. This may renumber the Loop's scan outputs. */
const oo_history *oo_save_history(oo_builder *body, oo_value *value);
oo_value *oo_read_history(oo_builder *b, const oo_history *history, oo_value *iteration);
