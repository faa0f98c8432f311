/* Lowering composite operators. */
#pragma once

#include "passes/manager/pass.h"

/* `decompose` lowers it unless told otherwise. */
bool oo_op_is_composite(oo_op op);
/* No rule knows the operators from before opset 7, so this raises such a model, and says so. */
void oo_leave_legacy_opset(oo_run *run);
