/* Binding weights that are in memory. */
#pragma once

#include "io/weights/safetensors.h"
#include "passes/manager/pass.h"

/* They were trained from this very model, so nothing needs to be guessed. Returns false, and binds
 * none, if one has no place in it. */
bool oo_bind_trained(oo_run *run, oo_named_tensors trained);
