/* Some of the runtime's own operators leave their results open, so that two runs could not be
 * compared. A check takes those freedoms away:
 * - accuracy_level lets a kernel round its input as far as to int8, which would hide a rewrite's
 *   error and has no slope.
 * - The free rows of a windowed cache hold whatever was in memory. They become zero. */
#pragma once

#include "ir/graph/model.h"

/* The model itself if no node has such a freedom; otherwise a copy. Sets `*forbade_rounding` if it
 * took the first away. */
oo_model *oo_without_kernel_freedoms(oo_model *model, bool *forbade_rounding);
/* A rounding MatMulNBits gives nonsense unless its scales are constants when it packs its weights.
 * Half-precision ones are not, once the runtime has put a Cast before them. Such nodes lose the
 * freedom to round. */
void oo_forbid_faulty_rounding(oo_model *model);
