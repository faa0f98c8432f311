/* A loop's body often reads one row of a large tensor, or one item of a sequence. The gradient of
 * the whole, made in every iteration, would cost the square of the trip count. So such a read is
 * cut out of the body's tape, and its gradient is put in place apart. */
#pragma once

#include "passes/autodiff/gradients/body_replay.h"

typedef struct {
    oo_node *node;    /* the copy: a Gather or a SequenceAt */
    oo_value *result; /* what the tape sees in its place */
    bool recomputed;  /* and not saved by the forward pass */
    int stacks;       /* for a Gather: the caller's note of where its rows are */
} oo_read;

typedef OO_VEC(oo_read) oo_reads;

/* Cuts out the reads from the `watched` values, which is a set. A carried sequence is not needed
 * for its reads or its length afterwards, since those get stand-ins. */
oo_reads oo_cut_reads(oo_replay *replay, const oo_map *watched);
/* For a Loop: also those in nested bodies of the row that `counter` numbers, if it always exists.
 */
void oo_cut_nested_reads(oo_replay *replay, const oo_map *watched, const oo_value *counter,
                         oo_reads *reads);
/* After the tape has run: adds the gradients of the items read from `sequence` to `gradient`. */
oo_value *oo_add_item_reads(oo_replay *replay, oo_reads reads, const oo_value *sequence,
                            oo_value *gradient);
/* Gives the recomputed results their definitions back. */
void oo_restore_reads(oo_reads reads);
/* The gradient of a Gather's data, from its indices and gradients stacked over all iterations.
 * `trips` is NULL if there was at least one for certain. */
oo_value *oo_scatter_rows(oo_backward *step, const oo_node *gather, oo_value *indices,
                          oo_value *rows, oo_value *trips);
