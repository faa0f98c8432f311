#include "base/context.h"

#include <setjmp.h>
#include <string.h>

struct oo_trap {
    jmp_buf target;
    struct oo_trap *outer;
    uint64_t first_serial;
};

oo_arena *oo_arena_create(oo_ctx *ctx)
{
    oo_arena *arena = ctx->allocator.allocate(ctx->allocator.user, sizeof *arena);
    if (arena) {
        arena->ctx = ctx;
        oo_region_start(&arena->region, &ctx->allocator);
    }
    return arena;
}

void oo_arena_destroy(void *arena)
{
    oo_arena *self = arena;
    oo_region_free(&self->region);
    self->ctx->allocator.release(self->ctx->allocator.user, self);
}

oo_ctx *oo_ctx_new(const oo_allocator *allocator)
{
    oo_allocator chosen = allocator ? *allocator : oo_system_allocator();
    oo_ctx *ctx = chosen.allocate(chosen.user, sizeof *ctx);
    if (!ctx)
        return NULL;
    *ctx = (oo_ctx){.allocator = chosen};
    ctx->arena = oo_arena_create(ctx);
    if (!ctx->arena) {
        chosen.release(chosen.user, ctx);
        return NULL;
    }
    return ctx;
}

void oo_ctx_free(oo_ctx *ctx)
{
    if (!ctx)
        return;
    while (ctx->deferred)
        oo_cleanup_run(ctx, ctx->deferred);
    for (oo_cleanup *closer = ctx->closers; closer; closer = closer->older)
        closer->run(closer->argument);
    oo_arena_destroy(ctx->arena);
    ctx->allocator.release(ctx->allocator.user, ctx);
}

oo_status oo_protect(oo_ctx *ctx, void (*body)(void *argument), void *argument)
{
    struct oo_trap trap = {.outer = ctx->trap, .first_serial = ctx->cleanup_serial};
    ctx->trap = &trap;
    if (setjmp(trap.target)) {
        ctx->trap = trap.outer;
        return ctx->error.status;
    }
    body(argument);
    ctx->trap = trap.outer;
    return OO_OK;
}

static _Noreturn void unwind(oo_ctx *ctx)
{
    while (ctx->deferred && ctx->deferred->serial >= ctx->trap->first_serial)
        oo_cleanup_run(ctx, ctx->deferred);
    longjmp(ctx->trap->target, 1);
}

void oo_raise(oo_ctx *ctx, oo_diagnostic error)
{
    if (!error.file)
        error.file = ctx->file;
    const char **texts[] = {&error.file,  &error.source_line, &error.message,
                            &error.place, &error.why,         &error.hint};
    for (int i = 0; i < OO_COUNT(texts); i++)
        if (*texts[i])
            *texts[i] = oo_require_memory(
                ctx, oo_region_copy(&ctx->arena->region, *texts[i], strlen(*texts[i])));
    ctx->error = error;
    unwind(ctx);
}

void oo_fail(oo_ctx *ctx, oo_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = oo_region_format(&ctx->arena->region, format, arguments);
    va_end(arguments);
    oo_raise(ctx, (oo_diagnostic){.status = status, .message = oo_require_memory(ctx, message)});
}

void oo_fail_memory(oo_ctx *ctx)
{
    ctx->error =
        (oo_diagnostic){.status = OO_ERROR_MEMORY, .file = ctx->file, .message = "out of memory"};
    unwind(ctx);
}

void oo_warn(oo_ctx *ctx, const char *format, ...)
{
    if (!ctx->on_warning)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *message = oo_region_format(&ctx->arena->region, format, arguments);
    va_end(arguments);
    ctx->on_warning(
        ctx->user, &(oo_diagnostic){.file = ctx->file, .message = oo_require_memory(ctx, message)});
}

void oo_progress(oo_ctx *ctx, const char *stage, double fraction)
{
    if (ctx->on_progress)
        ctx->on_progress(ctx->user, stage, fraction);
}

void oo_defer(oo_ctx *ctx, oo_cleanup *cleanup, void (*run)(void *), void *argument)
{
    *cleanup = (oo_cleanup){run, argument, ctx->deferred, NULL, ctx->cleanup_serial++};
    if (ctx->deferred)
        ctx->deferred->newer = cleanup;
    ctx->deferred = cleanup;
}

void oo_cleanup_cancel(oo_ctx *ctx, oo_cleanup *cleanup)
{
    if (cleanup->older)
        cleanup->older->newer = cleanup->newer;
    *(cleanup->newer ? &cleanup->newer->older : &ctx->deferred) = cleanup->older;
}

void oo_cleanup_run(oo_ctx *ctx, oo_cleanup *cleanup)
{
    oo_cleanup_cancel(ctx, cleanup);
    cleanup->run(cleanup->argument);
}

void oo_on_close(oo_ctx *ctx, oo_cleanup *cleanup, void (*run)(void *), void *argument)
{
    *cleanup = (oo_cleanup){.run = run, .argument = argument, .older = ctx->closers};
    ctx->closers = cleanup;
}
