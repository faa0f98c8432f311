/* Some modules, such as Phi-3's, have one layer where exporters write several. */
#pragma once

#include "io/weights/peft.h"
#include "passes/analysis/weights/exporter_notes.h"

/* The names that the pieces of such a layer have, in order; none for any other layer. */
oo_names oo_pieces_of_layer(oo_arena *arena, const char *layer);
/* Replaces the adapters of pieces by one of their layer, whose rank is the sum of theirs. Fails if
 * only some of a layer's pieces have one. */
void oo_pack_adapters(oo_arena *arena, oo_peft_adapter *file);
