/* The owner of everything one job allocates, and its way of failing.
 *
 * A failure, running out of memory included, unwinds to the nearest oo_protect. Code in between
 * therefore checks nothing, and holds resources only through arenas and cleanups. */
#pragma once

#include "base/region.h"

#include <stdint.h>

#define OO_PRINTF(format_at, first) __attribute__((format(printf, format_at, first)))
#define OO_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef struct oo_ctx oo_ctx;
typedef struct oo_arena oo_arena;

typedef enum {
    OO_OK,
    OO_ERROR_MODEL, /* a model, rule or weight file is malformed */
    OO_ERROR_PASS,  /* a pass cannot do its job on this model */
    OO_ERROR_USAGE, /* a malformed pipeline or option */
    OO_ERROR_IO,
    OO_ERROR_LIMIT, /* the message contains the word "limit" */
    OO_ERROR_MEMORY,
    OO_ERROR_INTERNAL,
} oo_status;

/* An error, or with status OO_OK a warning. Only `message` is always present. */
typedef struct {
    oo_status status;
    const char *file; /* defaults to the context's */
    int line, column;
    const char *source_line;
    const char *message;
    const char *place; /* main > If "gate" > then_branch */
    const char *why;
    const char *hint;
} oo_diagnostic;

/* Storage is the caller's, so that registering a cleanup cannot itself fail. */
typedef struct oo_cleanup {
    void (*run)(void *argument);
    void *argument;
    struct oo_cleanup *older, *newer;
    uint64_t serial;
} oo_cleanup;

struct oo_ctx {
    oo_arena *arena;  /* lives as long as the context */
    const char *file; /* the input that diagnostics are about */
    oo_diagnostic error;
    void (*on_warning)(void *user, const oo_diagnostic *warning);
    void (*on_progress)(void *user, const char *stage, double fraction);
    void *user;
    const struct oo_target *target; /* the runtime that models are written for */
    struct oo_dim_pool *dims;
    struct oo_registry *operators;          /* those that the user has declared */
    struct oo_kept_payloads *kept_payloads; /* of weights that are being cut into pieces */
    struct onnxopt_context *api;            /* its public handle, if it has one */
    const struct oo_input_file *inputs;     /* the files read, newest first */
    struct oo_source_file *source_files;    /* those behind payloads, newest first */
    struct oo_transaction *transaction;     /* where outputs go; NULL between runs */

    oo_allocator allocator;
    struct oo_trap *trap;
    oo_cleanup *deferred, *closers;
    uint64_t cleanup_serial;
};

/* A region that fails through its context. Use it through base/arena.h. */
struct oo_arena {
    oo_ctx *ctx;
    oo_cleanup cleanup;
    oo_region region;
};
/* An arena that nothing frees yet. Returns NULL when out of memory. */
oo_arena *oo_arena_create(oo_ctx *ctx);
void oo_arena_destroy(void *arena);

/* NULL selects malloc. Returns NULL when out of memory. */
oo_ctx *oo_ctx_new(const oo_allocator *allocator);
void oo_ctx_free(oo_ctx *ctx);

/* Runs `body`. On failure, runs the cleanups it deferred and leaves the cause in ctx->error. */
oo_status oo_protect(oo_ctx *ctx, void (*body)(void *argument), void *argument);

/* These copy their strings, so temporary ones will do. */
_Noreturn void oo_raise(oo_ctx *ctx, oo_diagnostic error);
_Noreturn void oo_fail(oo_ctx *ctx, oo_status status, const char *format, ...) OO_PRINTF(3, 4);
_Noreturn void oo_fail_memory(oo_ctx *ctx);
void oo_warn(oo_ctx *ctx, const char *format, ...) OO_PRINTF(2, 3);
void oo_progress(oo_ctx *ctx, const char *stage, double fraction);

/* Passes on the result of an allocation, and fails if that is NULL. */
static inline void *oo_require_memory(oo_ctx *ctx, void *allocated)
{
    if (!allocated)
        oo_fail_memory(ctx);
    return allocated;
}

/* Runs `run` if a failure unwinds past this point, while the caller's stack is still alive. Every
 * other path out must call oo_cleanup_run or oo_cleanup_cancel. `run` must not fail. */
void oo_defer(oo_ctx *ctx, oo_cleanup *cleanup, void (*run)(void *), void *argument);
void oo_cleanup_run(oo_ctx *ctx, oo_cleanup *cleanup);
void oo_cleanup_cancel(oo_ctx *ctx, oo_cleanup *cleanup);

/* Runs `run` when the context is freed; `cleanup` must live in ctx->arena. */
void oo_on_close(oo_ctx *ctx, oo_cleanup *cleanup, void (*run)(void *), void *argument);
