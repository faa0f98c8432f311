/* Sessions for training: with the runtime's optimisations on, on the caller's providers, and with
 * values that stay where the first of those keeps them. */
#pragma once

#include "runtime/onnxruntime/ort_providers.h"
#include "runtime/onnxruntime/ort_random.h"

typedef struct {
    int threads;
    uint64_t seed;
    oo_providers providers;
    OO_VEC(oo_property) options; /* the runtime's configuration entries */
} oo_engine_settings;

typedef struct {
    const oo_runtime *rt;
    const oo_engine_settings *settings;
    OrtMemoryInfo *device;    /* NULL where values stay in the host's memory */
    oo_random_source *random; /* NULL on a device, which draws its own numbers */
    OrtSession *copiers[OO_DTYPE_COUNT];
    oo_cleanup closer;
} oo_engine;

/* Lives as long as the context, and so must the settings. */
oo_engine *oo_engine_open(oo_ctx *ctx, const oo_engine_settings *settings);
/* The caller releases it. */
OrtSession *oo_engine_load(const oo_engine *engine, oo_model *model);

/* An input or an output of a run. */
typedef struct {
    const char *name;
    OrtValue *value;
    bool on_device;
} oo_port;
typedef OO_VEC(oo_port) oo_ports;

/* Sets each output's value, which the caller releases; after a failure it has set none. */
void oo_engine_run(const oo_engine *engine, OrtSession *session, oo_ports inputs, oo_ports outputs);
void oo_release_ports(const oo_engine *engine, oo_ports ports);
/* A value in the host's memory is read in place, and one on the device is copied into the arena. */
const oo_tensor *oo_engine_read(oo_arena *arena, oo_engine *engine, oo_port port);
