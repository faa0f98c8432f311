/* Exporters store a weight twice where one of its uses is transposed, as a tied output head is. */
#pragma once

#include "passes/analysis/parameters.h"

/* The metadata key of a copy's input: "transposed" or "same". Its target names the original. */
#define OO_TIED_KEY "onnxopt.tied"

typedef struct {
    oo_value *original, *copy;
    bool transposed;
} oo_tie;
typedef OO_VEC(oo_tie) oo_ties;

/* Among weights of the main graph: those that the signature ties, those that the exporter folded
 * from one parameter, and matrices that equal another's transpose at some dozens of places. */
oo_ties oo_find_ties(oo_arena *arena, const oo_module *module, oo_values weights);
/* Both must be inputs. */
void oo_declare_tie(oo_tie tie);
void oo_undeclare_tie(oo_value *copy);
