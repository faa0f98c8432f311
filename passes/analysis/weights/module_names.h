/* The names that weights had in the module, before an exporter made up others. */
#pragma once

#include "passes/analysis/weights/exporter_notes.h"

/* What the module may call a stored tensor that has a made-up name. */
oo_names oo_module_names_of(const oo_module *module, const oo_value *value);
/* For when a rewrite has replaced the node that told it. */
void oo_keep_module_name(oo_value *value, const char *name);
/* What was kept so, or NULL. */
const char *oo_kept_module_name(const oo_value *value);
