/* What the caller asks of a run. include/onnxopt/fit.h says what each setting means. */
#pragma once

#include "include/onnxopt/fit.h"
#include "runtime/train/trainer.h"

typedef struct {
    const char *input, *array;
} oo_feed;
typedef OO_VEC(oo_feed) oo_feeds;

typedef struct {
    oo_trainer *trainer;
    const char *data, *validation_data;
    oo_feeds feeds;
    int64_t batch, epochs, steps, validate_every, checkpoint_every;
    uint64_t seed;
    bool shuffles;
    double held_out, warmup;
    const char *schedule;
    const char *log, *checkpoint, *output, *export_pipeline, *adapter;
    onnxopt_resume resume;
    onnxopt_fit_handler *handler;
    void *user;
} oo_fit_settings;
