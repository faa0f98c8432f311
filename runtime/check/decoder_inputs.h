/* Inputs for a decoder with a key-value cache, whose sizes depend on one another in ways that its
 * declarations do not say. */
#pragma once

#include "passes/analysis/decoder.h"
#include "runtime/check/trial.h"

/* Some cache's last axis is dynamic, and is not its length. */
bool oo_hides_head_size(const oo_decoder *decoder);
/* Gives the trial a cache of `past` tokens, and a mask over those and the new ones. */
void oo_size_decoder(oo_trial *trial, const oo_decoder *decoder, int past);
