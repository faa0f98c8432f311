/* Visiting the elements of a shape in order, while following where they lie in other tensors. */
#pragma once

#include "ir/eval/kernel.h"

enum {
    OO_WALK_MAX_RANK = 2 * OO_EVAL_MAX_RANK, /* Tile splits every axis in two */
    OO_RUN = 512,                            /* elements that arithmetic handles at a time */
};

typedef struct {
    int rank;
    int64_t dims[OO_WALK_MAX_RANK];
} oo_extent;

/* The element at (i, j, ...) is number at + i * strides[0] + j * strides[1] + ... */
typedef struct {
    int64_t at;
    int64_t strides[OO_WALK_MAX_RANK];
} oo_view;

/* The current run has `length` elements and is preceded by `done` others. */
typedef struct {
    oo_extent extent;
    oo_view *views;
    int view_count;
    int64_t index[OO_WALK_MAX_RANK];
    int64_t done, total;
    int length;
} oo_walk;

oo_extent oo_extent_of(const oo_tensor *tensor);
bool oo_has_extent(const oo_tensor *tensor, const oo_extent *extent);
oo_view oo_dense_view(const oo_extent *extent);
/* False if the tensor does not broadcast to the extent. */
bool oo_broadcast_view(const oo_tensor *tensor, const oo_extent *extent, oo_view *view);

/* The walk merges axes where it can, and moves the views along. */
oo_walk oo_walk_start(oo_extent extent, oo_view *views, int view_count);
bool oo_walk_next(oo_walk *walk);
/* How far apart the elements of a run lie in a view. */
int64_t oo_walk_step(const oo_walk *walk, int view);

/* Writes the viewed elements consecutively. */
void oo_copy_view(const oo_tensor *from, oo_extent extent, oo_view view, void *to);
/* Transposes a matrix of whole bytes that is in a file, holding only a few of its rows at a time.
 */
void oo_transpose_stored(oo_arena *scratch, const oo_tensor *matrix, void *to);
