/* The files that a run writes. */
#pragma once

#include "runtime/fit/fit_settings.h"

/* Fails now, and leaves nothing behind, if the export would fail at the end, or if any path cannot
 * be written or would replace an input or another of them. */
void oo_try_fit_outputs(const oo_fit_settings *settings);
/* The model and any adapter, together. */
void oo_write_fit_outputs(const oo_fit_settings *settings);
