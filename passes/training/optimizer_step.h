/* Which runs of a step update the parameters. */
#pragma once

#include "passes/training/optimizer_update.h"

/* Adds the inputs for the learning rate and the state, and an output for each new value. */
void oo_build_step(oo_builder *b, const oo_optimizer_settings *settings,
                   oo_trained_parameters trained);
