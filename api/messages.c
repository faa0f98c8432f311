/* Names as people read them. */
#include "api/results.h"
#include "base/strings.h"

#include <limits.h>

typedef struct {
    oo_ctx *ctx;
    const char *text;
    onnxopt_escape_style style;
    const char *const *candidates;
    size_t count;
    const char *result;
} request;

static const char *answer(const onnxopt_context *context, void (*body)(void *), request r)
{
    if (!context)
        return NULL;
    r.ctx = context->ctx;
    oo_api_call(r.ctx, body, &r);
    return r.result;
}

/* A document is an object, so the string is a member of one. */
static const char *json_string(oo_ctx *ctx, const char *text)
{
    oo_json json;
    oo_json_open(&json, ctx);
    oo_json_add_string(&json, json.root, "", text);
    const char *string = oo_json_text(ctx->arena, oo_json_get(json.root, ""));
    oo_json_close(&json);
    return string;
}

static void escape(void *argument)
{
    request *r = argument;
    oo_arena *arena = r->ctx->arena;
    oo_api_require(r->ctx, r->text && (unsigned)r->style <= ONNXOPT_ESCAPE_JSON,
                   "onnxopt_escape needs a text and one of its styles");
    if (r->style == ONNXOPT_ESCAPE_JSON)
        r->result = json_string(r->ctx, r->text);
    else
        r->result = (r->style == ONNXOPT_ESCAPE_QUOTED ? oo_quoted : oo_safe_text)(arena, r->text);
}

const char *onnxopt_escape(onnxopt_context *context, const char *text, onnxopt_escape_style style)
{
    return answer(context, escape, (request){.text = text, .style = style});
}

size_t onnxopt_printable_size(const char *text)
{
    return text ? (size_t)oo_printable_size(text) : 0;
}

static void find_nearest(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->text && (r->candidates || !r->count) && r->count < INT_MAX,
                   "onnxopt_nearest needs a word and its candidates");
    const char *nearest = oo_nearest(r->ctx->arena, r->text, r->candidates, (int)r->count);
    r->result = nearest ? nearest : "";
}

const char *onnxopt_nearest(onnxopt_context *context, const char *word,
                            const char *const *candidates, size_t count)
{
    return answer(context, find_nearest,
                  (request){.text = word, .candidates = candidates, .count = count});
}
