/* Giving each adapter of PEFT's file its layer. */
#pragma once

#include "io/weights/peft.h"
#include "passes/adapters/adapter_plan.h"
#include "passes/manager/pass.h"

/* The one that file= names. */
oo_peft_adapter oo_read_adapter_file(const oo_run *run);
/* Fails unless each fits exactly one layer. */
oo_adapter_plan oo_plan_loaded_adapters(const oo_run *run, const oo_peft_adapter *file,
                                        oo_layers layers);
