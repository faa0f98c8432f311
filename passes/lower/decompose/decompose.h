/* Lowering composite operators. */
#pragma once

#include "passes/manager/pass.h"

/* No rule knows the operators from before opset 7, so this raises such a model, and says so. */
void oo_leave_legacy_opset(oo_run *run);
