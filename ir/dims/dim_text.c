/* Dimensions as text, in the syntax of Python, which exporters use too. */
#include "ir/dims/representation.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_DEPTH = 32,
    MAX_NAME = 128,
    MAX_TEXT = 4096,
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static size_t name_length(const char *text)
{
    size_t n = 0;
    while ((text[n] >= 'a' && text[n] <= 'z') || (text[n] >= 'A' && text[n] <= 'Z') ||
           text[n] == '_' || (n > 0 && (is_digit(text[n]) || text[n] == '.')))
        n++;
    return n;
}

static void print(oo_buffer *out, const oo_dim *dim);

static void print_operand(oo_buffer *out, const oo_dim *dim)
{
    oo_dim_kind kind = dim->is.kind;
    bool bare = kind == OO_DIM_SYMBOL
                    ? dim->is.name[name_length(dim->is.name)] == '\0'
                    : kind == OO_DIM_CONSTANT || kind == OO_DIM_MIN || kind == OO_DIM_BROADCAST;
    oo_append_text(out, bare ? "" : "(");
    print(out, dim);
    oo_append_text(out, bare ? "" : ")");
}

static void print_term(oo_buffer *out, oo_term term, bool first)
{
    if (term.coefficient < 0)
        oo_append_text(out, first ? "-" : " - ");
    else if (!first)
        oo_append_text(out, " + ");
    int64_t size = term.coefficient < 0 ? -term.coefficient : term.coefficient;
    if (size != 1 || !term.monomial)
        oo_appendf(out, "%" PRId64 "%s", size, term.monomial ? "*" : "");
    const oo_dim *atoms[OO_DIM_MAX_DEGREE];
    int count = term.monomial ? oo_monomial_atoms(term.monomial, atoms) : 0;
    for (int i = 0; i < count; i++) {
        oo_append_text(out, i ? "*" : "");
        print_operand(out, atoms[i]);
    }
}

static void print_sum(oo_buffer *out, const oo_dim *dim)
{
    oo_polynomial sum;
    oo_polynomial_of(dim, &sum);
    for (int i = 0; i < sum.count; i++)
        print_term(out, sum.terms[i], i == 0);
    if (sum.constant)
        print_term(out, (oo_term){sum.constant, NULL}, false);
}

static void print(oo_buffer *out, const oo_dim *dim)
{
    switch (dim->is.kind) {
    case OO_DIM_CONSTANT:
        oo_appendf(out, "%" PRId64, dim->is.value);
        break;
    case OO_DIM_SYMBOL:
        oo_append_text(out, dim->is.name);
        break;
    case OO_DIM_FLOOR_DIV:
        print_operand(out, dim->is.left);
        oo_append_text(out, "//");
        print_operand(out, dim->is.right);
        break;
    case OO_DIM_MIN:
    case OO_DIM_BROADCAST:
        oo_append_text(out, dim->is.kind == OO_DIM_MIN ? "min(" : "broadcast(");
        print(out, dim->is.left);
        oo_append_text(out, ", ");
        print(out, dim->is.right);
        oo_append_text(out, ")");
        break;
    default:
        print_sum(out, dim);
    }
}

static int term_count(const oo_dim *dim)
{
    oo_polynomial sum;
    oo_polynomial_of(dim, &sum);
    return sum.count;
}

/* With each symbol known by its name alone. Sizes of one name may broadcast against each other, as
 * they do in ONNX's own inference; NULL where they would cancel or add up. */
static const oo_dim *by_names(oo_ctx *ctx, const oo_dim *dim)
{
    if (!dim->is.left)
        return dim->is.kind == OO_DIM_SYMBOL ? oo_dim_symbol(ctx, dim->is.name) : dim;
    const oo_dim *left = by_names(ctx, dim->is.left), *right = by_names(ctx, dim->is.right);
    if (!left || !right)
        return NULL;
    if (left == dim->is.left && right == dim->is.right)
        return dim;
    const oo_dim *named = oo_dim_combine(ctx, dim->is.kind, left, right);
    if (!named || named->is.kind == OO_DIM_CONSTANT)
        return NULL;
    if (dim->is.kind == OO_DIM_ADD)
        return term_count(named) == term_count(left) + term_count(right) ? named : NULL;
    return dim->is.kind == OO_DIM_MIN && left == right ? NULL : named;
}

const char *oo_dim_text(oo_ctx *ctx, const oo_dim *dim)
{
    if (!dim || dim->nameless || dim->is.kind == OO_DIM_CONSTANT)
        return NULL;
    if (dim->is.kind == OO_DIM_SYMBOL)
        return dim->is.name;
    if (!dim->text) {
        const oo_dim *named = by_names(ctx, dim);
        oo_buffer text = {.arena = ctx->arena};
        print(&text, named ? named : dim);
        oo_dim *cache = (oo_dim *)dim; /* the pool owns it */
        cache->text = oo_buffer_text(&text);
    }
    return dim->text;
}

/* An error makes a result NULL. Zero times NULL is zero, so `failed` records it too. */
typedef struct {
    oo_ctx *ctx;
    const char *at;
    int depth;
    bool failed;
} parser;

typedef const oo_dim *binary(oo_ctx *ctx, const oo_dim *a, const oo_dim *b);

static const oo_dim *parse_sum(parser *in);

static bool accept(parser *in, const char *token)
{
    in->at += strspn(in->at, " ");
    if (strncmp(in->at, token, strlen(token)) != 0)
        return false;
    in->at += strlen(token);
    return true;
}

static void expect(parser *in, const char *token)
{
    in->failed |= !accept(in, token);
}

static const oo_dim *parse_number(parser *in)
{
    int64_t value = 0;
    for (; is_digit(*in->at) && value < OO_DIM_LARGE; in->at++)
        value = value * 10 + (*in->at - '0');
    return oo_dim_constant(in->ctx, value);
}

static const oo_dim *parse_name(parser *in)
{
    char name[MAX_NAME];
    size_t length = name_length(in->at);
    if (length == 0 || length >= sizeof name)
        return NULL;
    memcpy(name, in->at, length);
    name[length] = '\0';
    in->at += length;
    return oo_dim_symbol(in->ctx, name);
}

static const oo_dim *parse_primary(parser *in)
{
    static const struct {
        const char *opening;
        binary *apply;
    } functions[] = {
        {"min(", oo_dim_min}, {"Min(", oo_dim_min}, {"max(", oo_dim_max},
        {"Max(", oo_dim_max}, {"Mod(", oo_dim_mod}, {"broadcast(", oo_dim_broadcast},
    };
    for (int i = 0; i < OO_COUNT(functions); i++) {
        if (!accept(in, functions[i].opening))
            continue;
        const oo_dim *first = parse_sum(in);
        expect(in, ",");
        const oo_dim *second = parse_sum(in);
        expect(in, ")");
        return functions[i].apply(in->ctx, first, second);
    }
    if (accept(in, "(")) {
        const oo_dim *inner = parse_sum(in);
        expect(in, ")");
        return inner;
    }
    return is_digit(*in->at) ? parse_number(in) : parse_name(in);
}

static const oo_dim *parse_signed(parser *in)
{
    int64_t sign = accept(in, "-") ? -1 : 1;
    const oo_dim *dim = oo_dim_affine(in->ctx, parse_primary(in), sign, 0);
    in->failed |= !dim;
    return dim;
}

static const oo_dim *parse_product(parser *in)
{
    const oo_dim *product = parse_signed(in);
    while (!in->failed) {
        if (accept(in, "*"))
            product = oo_dim_mul(in->ctx, product, parse_signed(in));
        else if (accept(in, "//"))
            product = oo_dim_floor_div(in->ctx, product, parse_signed(in));
        else if (accept(in, "%"))
            product = oo_dim_mod(in->ctx, product, parse_signed(in));
        else
            break;
    }
    return product;
}

static const oo_dim *parse_sum(parser *in)
{
    in->failed |= in->depth == MAX_DEPTH;
    if (in->failed)
        return NULL;
    in->depth++;
    const oo_dim *sum = parse_product(in);
    while (!in->failed) {
        if (accept(in, "+"))
            sum = oo_dim_add(in->ctx, sum, parse_product(in));
        else if (accept(in, "-"))
            sum = oo_dim_sub(in->ctx, sum, parse_product(in));
        else
            break;
    }
    in->depth--;
    return sum;
}

const oo_dim *oo_dim_parse(oo_ctx *ctx, const char *text)
{
    if (!text || strlen(text) > MAX_TEXT)
        return NULL;
    parser in = {.ctx = ctx, .at = text};
    const oo_dim *dim = parse_sum(&in);
    return in.failed || *in.at ? NULL : dim;
}
