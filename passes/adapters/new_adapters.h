/* Choosing the layers that get an adapter, and starting it. */
#pragma once

#include "passes/adapters/adapter_plan.h"
#include "passes/manager/pass.h"

/* By the options of `lora`. The summary names what is left out. */
oo_adapter_plan oo_plan_new_adapters(oo_run *run, const oo_weight_survey *survey, oo_layers layers);
