/* What the files of canonicalize share. */
#pragma once

#include "ir/infer/shape_rule.h"
#include "passes/manager/pass.h"
#include "patterns/rule.h"

/* Rules that need more than one node's neighbourhood, and so are sweeps of their own. */
typedef enum {
    OO_SHARE_DIMENSION,
    OO_REBUILD_DIMENSION,
    OO_SLICES_TO_SPLIT,
    OO_SWEEP_COUNT,
} oo_sweep;
extern const char *const oo_sweep_names[OO_SWEEP_COUNT + 1];

void oo_share_dimensions(oo_run *run);
void oo_merge_sibling_slices(oo_run *run);

bool oo_has_shape(const oo_value *x, const oo_dims *shape);
/* The axes whose size is not the constant 1. */
oo_ints oo_long_axes(oo_arena *arena, const oo_dims *shape);
/* x in another shape, by at most one node whose other operands are constants; or NULL. With
 * `nonzero` that node may fail on an empty x. */
oo_value *oo_build_view(oo_builder *b, oo_value *x, const oo_dims *shape, bool nonzero);
/* A Transpose's permutation, checked and with the default filled in. */
bool oo_permutation_of(oo_arena *arena, const oo_node *transpose, oo_ints *perm);
/* One node reads it, once. */
bool oo_is_private(const oo_value *value);
