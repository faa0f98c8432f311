/* Which layers `mode` switches. */
#pragma once

#include "passes/manager/pass.h"

/* The nodes, as keys, that on= and keep= leave as they are: Dropout, BatchNormalization, and the
 * parts of a decomposed one. Fails if an option matches no layer. */
oo_map oo_layers_left_alone(const oo_run *run);
