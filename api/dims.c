/* Reading symbolic dimensions, and their arithmetic. */
#include "api/handles.h"
#include "ir/graph/value_queries.h"

const onnxopt_dim *onnxopt_value_symbolic_dim(const onnxopt_value *value, int axis)
{
    return (const onnxopt_dim *)oo_dim_of((const oo_value *)value, axis);
}

const onnxopt_dim *onnxopt_value_symbolic_element(const onnxopt_value *value, size_t index)
{
    const oo_value *own = (const oo_value *)value;
    int64_t count = own && own->contents ? oo_static_count(own) : 0;
    return count > 0 && index < (size_t)count ? (const onnxopt_dim *)own->contents[index] : NULL;
}

bool onnxopt_dim_is_constant(const onnxopt_dim *dim, int64_t *value)
{
    return oo_dim_is_constant((const oo_dim *)dim, value);
}

bool onnxopt_dim_equal(const onnxopt_dim *a, const onnxopt_dim *b)
{
    return oo_dim_equal((const oo_dim *)a, (const oo_dim *)b);
}

typedef const oo_dim *operation(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);

typedef struct {
    oo_ctx *ctx;
    const onnxopt_dim *a, *b;
    operation *apply;
    int64_t number;
    const char *name, *text;
    const oo_dim *result;
    bool holds;
} request;

static request answer(onnxopt_context *context, void (*body)(void *), request r)
{
    r.ctx = context ? context->ctx : NULL;
    if (context)
        oo_api_call(r.ctx, body, &r);
    return r;
}

static void spell(void *argument)
{
    request *r = argument;
    r->text = oo_dim_text(r->ctx, oo_api_take_dim(r->ctx, r->a));
}

const char *onnxopt_dim_text(onnxopt_context *context, const onnxopt_dim *dim)
{
    return answer(context, spell, (request){.a = dim}).text;
}

static void compare(void *argument)
{
    request *r = argument;
    r->holds = oo_dim_at_most(r->ctx, oo_api_take_dim(r->ctx, r->a), oo_api_take_dim(r->ctx, r->b));
}

bool onnxopt_dim_at_most(onnxopt_context *context, const onnxopt_dim *a, const onnxopt_dim *b)
{
    return answer(context, compare, (request){.a = a, .b = b}).holds;
}

static void make_constant(void *argument)
{
    request *r = argument;
    r->result = oo_dim_constant(r->ctx, r->number);
}

const onnxopt_dim *onnxopt_dim_constant(onnxopt_context *context, int64_t value)
{
    return (const onnxopt_dim *)answer(context, make_constant, (request){.number = value}).result;
}

static void make_symbol(void *argument)
{
    request *r = argument;
    oo_api_require(r->ctx, r->name && *r->name, "a symbol needs a name");
    r->result = oo_dim_symbol(r->ctx, r->name);
}

const onnxopt_dim *onnxopt_dim_symbol(onnxopt_context *context, const char *name)
{
    return (const onnxopt_dim *)answer(context, make_symbol, (request){.name = name}).result;
}

static void calculate(void *argument)
{
    request *r = argument;
    const oo_dim *a = oo_api_take_dim(r->ctx, r->a), *b = oo_api_take_dim(r->ctx, r->b);
    bool divides = r->apply == oo_dim_floor_div || r->apply == oo_dim_mod;
    oo_api_require(r->ctx, !divides || !oo_dim_is(b, 0), "a dimension is divided by zero");
    r->result = r->apply(r->ctx, a, b);
}

static const onnxopt_dim *combine(onnxopt_context *context, operation *apply, const onnxopt_dim *a,
                                  const onnxopt_dim *b)
{
    request r = {.a = a, .b = b, .apply = apply};
    return (const onnxopt_dim *)answer(context, calculate, r).result;
}

const onnxopt_dim *onnxopt_dim_add(onnxopt_context *context, const onnxopt_dim *a,
                                   const onnxopt_dim *b)
{
    return combine(context, oo_dim_add, a, b);
}

const onnxopt_dim *onnxopt_dim_subtract(onnxopt_context *context, const onnxopt_dim *a,
                                        const onnxopt_dim *b)
{
    return combine(context, oo_dim_sub, a, b);
}

const onnxopt_dim *onnxopt_dim_multiply(onnxopt_context *context, const onnxopt_dim *a,
                                        const onnxopt_dim *b)
{
    return combine(context, oo_dim_mul, a, b);
}

const onnxopt_dim *onnxopt_dim_divide(onnxopt_context *context, const onnxopt_dim *a,
                                      const onnxopt_dim *b)
{
    return combine(context, oo_dim_floor_div, a, b);
}

const onnxopt_dim *onnxopt_dim_remainder(onnxopt_context *context, const onnxopt_dim *a,
                                         const onnxopt_dim *b)
{
    return combine(context, oo_dim_mod, a, b);
}

const onnxopt_dim *onnxopt_dim_min(onnxopt_context *context, const onnxopt_dim *a,
                                   const onnxopt_dim *b)
{
    return combine(context, oo_dim_min, a, b);
}

const onnxopt_dim *onnxopt_dim_max(onnxopt_context *context, const onnxopt_dim *a,
                                   const onnxopt_dim *b)
{
    return combine(context, oo_dim_max, a, b);
}

const onnxopt_dim *onnxopt_dim_broadcast(onnxopt_context *context, const onnxopt_dim *a,
                                         const onnxopt_dim *b)
{
    return combine(context, oo_dim_broadcast, a, b);
}
