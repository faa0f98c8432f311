/* Telling a model's parameters from its buffers and constants. */
#pragma once

#include "ir/facts.h"

/* The role of each input and initializer of the main graph, indexed by value id: what the signature
 * says, else the exporter's metadata, else what its type and uses suggest. Plain constants and all
 * other values have OO_ROLE_NONE. The table covers the values that exist now. */
oo_role *oo_classify_weights(oo_arena *arena, oo_model *model);

/* Lowering hides the uses that tell statistics and settings from parameters. Given the roles from
 * before, of `count` values, this marks in value_info those that would now be misjudged. */
void oo_preserve_weight_roles(oo_model *model, const oo_role *before, uint32_t count);

/* Warns where an exporter seems to have merged some of the chosen parameters with others, or to
 * have stored a tied one twice. It reads a few elements of each. */
void oo_warn_of_merged_parameters(oo_model *model, oo_values chosen);
