/* The loop that trains over a data file, as `onnxopt train` does. Make a fit, give it settings and
 * run it. It lives as long as its trainer. */
#ifndef ONNXOPT_FIT_H
#define ONNXOPT_FIT_H

#include "trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_fit onnxopt_fit;

/* `data` is a safetensors file, or the index of several, with an array for each input and samples
 * along axis 0. It is read as needed. */
ONNXOPT_API onnxopt_fit *onnxopt_fit_new(onnxopt_trainer *trainer, const char *data);

/* The run checks all the numbers below. Zero, and a NULL path, bring back the default. */

/* Feeds an input from an array of another name. */
ONNXOPT_API onnxopt_status onnxopt_fit_feed(onnxopt_fit *fit, const char *input, const char *array);
/* By default it is the model's own if that is fixed, and otherwise 8. */
ONNXOPT_API void onnxopt_fit_set_batch(onnxopt_fit *fit, int64_t samples);
/* The run ends at the first of the two that is reached. With neither, it takes one epoch. */
ONNXOPT_API void onnxopt_fit_set_length(onnxopt_fit *fit, int64_t epochs, int64_t steps);
/* Of the shuffle and the held-out samples. The trainer has a seed of its own. */
ONNXOPT_API void onnxopt_fit_set_seed(onnxopt_fit *fit, uint64_t seed);
/* Whether each epoch has an order of its own, as it does at first. */
ONNXOPT_API void onnxopt_fit_shuffle(onnxopt_fit *fit, bool on);

/* Holds out that many samples, or below 1 that fraction of them. */
ONNXOPT_API void onnxopt_fit_hold_out(onnxopt_fit *fit, double samples);
ONNXOPT_API onnxopt_status onnxopt_fit_set_validation_data(onnxopt_fit *fit, const char *path);
/* Besides before the first step, after each epoch and at the end. */
ONNXOPT_API void onnxopt_fit_validate_every(onnxopt_fit *fit, int64_t steps);

/* The rate rises from zero over `warmup` updates, or below 1 that fraction of them. It then follows
 * `schedule`, which is "constant" or NULL, "linear" or "cosine". */
ONNXOPT_API onnxopt_status onnxopt_fit_set_schedule(onnxopt_fit *fit, const char *schedule,
                                                    double warmup);

/* A row for each step: JSON lines if the path ends in .jsonl, and otherwise CSV. */
ONNXOPT_API onnxopt_status onnxopt_fit_set_log(onnxopt_fit *fit, const char *path);

/* What a run does about a checkpoint that is there already. It continues only one with its own
 * model, data and settings, and fails on any other. */
typedef enum {
    ONNXOPT_RESUME_UNFINISHED, /* continues it, unless its run has finished */
    ONNXOPT_RESUME_ALWAYS,
    ONNXOPT_RESUME_NEVER /* discards it */
} onnxopt_resume;

/* It is saved every so many `steps`, or with zero by the clock, and at a stop and at the end. */
ONNXOPT_API onnxopt_status onnxopt_fit_set_checkpoint(onnxopt_fit *fit, const char *path,
                                                      int64_t steps, onnxopt_resume resume);
/* Ends the run with onnxopt_trainer_export, which it also tries before the first step. With
 * `adapter`, that runs save-adapter before `pipeline`. Either may be NULL. */
ONNXOPT_API onnxopt_status onnxopt_fit_set_output(onnxopt_fit *fit, const char *path,
                                                  const char *pipeline, const char *adapter);

typedef enum {
    ONNXOPT_FIT_START, /* all is checked; `step` is not zero if a checkpoint is continued */
    ONNXOPT_FIT_STEP,
    ONNXOPT_FIT_VALIDATING, /* after each batch of a validation but its last */
    ONNXOPT_FIT_VALIDATION,
    ONNXOPT_FIT_STOPPED, /* this and the next are results, which no handler sees */
    ONNXOPT_FIT_FINISHED
} onnxopt_fit_event;

/* A step trains on one batch. What is counted includes the steps before a checkpoint, and a loss
 * that is not known is NaN. */
typedef struct {
    onnxopt_fit_event event;
    int64_t step, total_steps;
    int64_t epoch, total_epochs;
    int64_t batch, training_samples, validation_samples;
    int64_t samples;           /* trained on so far */
    int64_t validated_samples; /* by the latest validation so far */
    int64_t skipped_steps;
    int64_t checkpoint_step;      /* that the checkpoint holds; zero if there is none */
    double loss, rate;            /* of the latest step */
    double epoch_loss;            /* the mean of this epoch's finite losses */
    double validation_loss;       /* the latest */
    double first_validation_loss; /* from before the first step */
    double seconds;
} onnxopt_fit_status;

/* Return false to stop: the run then saves its checkpoint and exports nothing. The handler may read
 * the trainer, but must neither change it nor load a model into its context. The context's progress
 * handler is not called meanwhile. */
typedef bool onnxopt_fit_handler(void *user, const onnxopt_fit_status *status);
ONNXOPT_API void onnxopt_fit_on_event(onnxopt_fit *fit, onnxopt_fit_handler *handler, void *user);

/* Checks the data and every path before the first step. It also fails if no step could learn, or if
 * the weights cease to be finite. The result lasts until the fit's next run. */
ONNXOPT_API const onnxopt_fit_status *onnxopt_fit_run(onnxopt_fit *fit);

#ifdef __cplusplus
}
#endif

#endif
