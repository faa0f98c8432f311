/* A run's checkpoint: the trainer's state, with a note of how far the run has come and of all that
 * must stay the same for it to go on. */
#pragma once

#include "runtime/fit/fit_plan.h"

typedef struct {
    onnxopt_fit_status status;
    double loss_sum, loss_weight; /* of this epoch */
    int64_t unlabelled_steps;     /* those, not skipped, in which no label counted */
    int64_t awaits_validation;    /* nonzero from a step until the end of its validation */
    int64_t has_finished;         /* nonzero once the result is written */
    int64_t batches_hash;         /* see oo_note_batch */
} oo_fit_progress;

typedef struct oo_fit_checkpoint oo_fit_checkpoint;

oo_fit_checkpoint *oo_fit_checkpoint_new(oo_arena *arena, const oo_fit_settings *settings,
                                         const oo_fit_plan *plan);
/* Follows each step's batch, before `progress` counts it. A hash of the batches tells exactly
 * whether a data file that has been touched would have brought a run to the same point. */
void oo_note_batch(const oo_fit_checkpoint *checkpoint, oo_fit_progress *progress,
                   oo_named_tensors batch);
/* If there is a run to continue, gives the trainer its state and fills in `progress`. Fails if the
 * file holds anything else that the settings do not allow to be replaced. */
bool oo_continue_fit(const oo_fit_checkpoint *checkpoint, oo_fit_progress *progress);
void oo_save_fit(const oo_fit_checkpoint *checkpoint, const oo_fit_progress *progress);
