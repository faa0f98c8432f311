/* The nodes by which adapters take effect. */
#pragma once

#include "passes/adapters/adapter_record.h"
#include "passes/adapters/linear_layer.h"
#include "passes/manager/pass.h"

/* Makes each reader of the layer multiply by its matrix plus the adapters. */
void oo_attach_adapters(oo_run *run, const oo_layer *layer, oo_adapters adapters);
