/* A runtime may refuse a model for importing a domain, so lowering takes the import away too. */
#pragma once

#include "ir/graph/model.h"

/* Asked before lowering: those of a runtime's own domains, and of the standard's other domains that
 * nodes use. */
oo_opsets oo_imports_of_lowered_domains(oo_arena *arena, oo_model *model);
/* Those of them that no node uses now. */
void oo_drop_unused_imports(oo_model *model, oo_opsets candidates);
