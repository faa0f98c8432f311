/* Running a pipeline with settings, and learning what it did. onnxopt_run needs none of this. */
#ifndef ONNXOPT_PIPELINE_H
#define ONNXOPT_PIPELINE_H

#include "inspect.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnxopt_pipeline onnxopt_pipeline;

/* `text` is as on the command line. All that does not depend on a model is checked now. */
ONNXOPT_API onnxopt_pipeline *onnxopt_pipeline_new(onnxopt_context *context, const char *text);

/* Verifies the model after every pass, to name the one that breaks it. */
ONNXOPT_API void onnxopt_pipeline_verify_each(onnxopt_pipeline *pipeline, bool on);
/* Records the model before the run and after each pass, as the columns of its HTML report. */
ONNXOPT_API void onnxopt_pipeline_record_stages(onnxopt_pipeline *pipeline, bool on);
/* Finds where the rule of that name nearly matched, for onnxopt_pipeline_explanation and the notes.
 * NULL turns that off. The run fails if none of its passes has such a rule. */
ONNXOPT_API onnxopt_status onnxopt_pipeline_explain(onnxopt_pipeline *pipeline, const char *rule);

/* It may read, describe and write the model, but must not change it. Any status but ONNXOPT_OK
 * fails the run. */
typedef onnxopt_status onnxopt_pass_handler(void *user, onnxopt_model *model, const char *pass,
                                            double seconds);
/* The handler is called after each pass that the text names, in every round of a repeat. */
ONNXOPT_API void onnxopt_pipeline_after_pass(onnxopt_pipeline *pipeline,
                                             onnxopt_pass_handler *handler, void *user);

/* As onnxopt_run. A pipeline can run many times, on any model of its context. onnxopt_begin_outputs
 * does not extend to the calls that your own passes and handlers make during this one. */
ONNXOPT_API onnxopt_status onnxopt_pipeline_run(onnxopt_pipeline *pipeline, onnxopt_model *model);

typedef struct {
    const char *rule;
    int64_t count;
} onnxopt_rule_count;

typedef struct {
    const onnxopt_summary *before, *after;
    const onnxopt_operator_change *const *operator_changes;
    size_t operator_change_count;
    const onnxopt_rule_count *const *rules; /* those that fired, in order of first firing */
    size_t rule_count;
    const char *const *notes; /* what the passes have to say, a line each */
    size_t note_count;
} onnxopt_report;

/* Of the latest run. These three fail unless that succeeded. */
ONNXOPT_API const onnxopt_report *onnxopt_pipeline_report(onnxopt_pipeline *pipeline);
/* With "before", "after", "rules", "notes", and after a check "check" and any "not_checked". */
ONNXOPT_API const char *onnxopt_pipeline_report_json(onnxopt_pipeline *pipeline);
/* Adds a line of your own to the notes of those two. */
ONNXOPT_API onnxopt_status onnxopt_pipeline_add_note(onnxopt_pipeline *pipeline, const char *note);

/* A node that has the rule's root operator, and that the pipeline left in the model. */
typedef struct {
    const char *node;  /* node "first" (Mul) */
    const char *place; /* main > If "gate" > then_branch */
    const char *why;
} onnxopt_miss;

typedef struct {
    const char *rule;
    int64_t matched;
    const onnxopt_miss *const *misses;
    size_t miss_count;
} onnxopt_explanation;

/* Of the latest run. NULL, with no error, unless that explained a rule. */
ONNXOPT_API const onnxopt_explanation *
onnxopt_pipeline_explanation(const onnxopt_pipeline *pipeline);

#ifdef __cplusplus
}
#endif

#endif
