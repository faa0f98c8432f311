/* Parsing types and their dimensions. */
#include <string.h>

#include "io/text/parse.h"
#include "io/text/syntax.h"

enum {
    MAX_TYPE_WORD = 20
};

static bool is_operand(oo_token token)
{
    return token.kind == OO_TOKEN_WORD || token.kind == OO_TOKEN_INTEGER ||
           token.kind == OO_TOKEN_REAL;
}

static bool is_operator(oo_token token)
{
    return token.kind != OO_TOKEN_END && strchr("+-*/%^.", *token.text);
}

/* Such as 16*batch or floor(n/2) + 1, kept to the letter. */
static const char *take_expression(oo_parser *p)
{
    oo_lexer *lexer = &p->lexer;
    oo_token first = lexer->token;
    const char *end = first.text;
    int depth = 0;
    bool complete = false;
    while (lexer->token.line == first.line) {
        oo_token token = lexer->token;
        if (oo_token_is(token, "(") || (depth && oo_token_is(token, ")"))) {
            complete = *token.text == ')';
            depth += complete ? -1 : 1;
        } else if (is_operator(token) || (depth && oo_token_is(token, ",")) ||
                   (is_operand(token) && !complete)) {
            complete = is_operand(token);
        } else {
            break;
        }
        end = token.text + oo_lexer_take(lexer).size;
    }
    if (depth || !complete)
        oo_lexer_expected(lexer, depth ? "\")\"" : "a dimension");
    return oo_memdup(p->ctx->arena, first.text, (size_t)(end - first.text));
}

static const oo_dim *take_dim(oo_parser *p)
{
    oo_token_kind kind = p->lexer.token.kind;
    if (oo_lexer_accept(&p->lexer, '?'))
        return NULL;
    if (kind == OO_TOKEN_STRING)
        return oo_dim_symbol(p->ctx, oo_take_string(p));
    if ((kind == OO_TOKEN_INTEGER || kind == OO_TOKEN_REAL) &&
        !is_operator(oo_lexer_peek(&p->lexer)))
        return oo_dim_constant(p->ctx, oo_take_int(p));
    return oo_dim_symbol(p->ctx, take_expression(p));
}

static void *keep(oo_parser *p, const void *pointers, int count)
{
    return oo_memdup(p->ctx->arena, pointers, (size_t)count * sizeof(void *));
}

/* No brackets mean a scalar, and empty ones an unknown rank. */
static void take_shape(oo_parser *p, oo_type *type, oo_type_notes *notes)
{
    OO_VEC(const oo_dim *) dims = {0};
    OO_VEC(const char *) denotations = {0};
    bool denoted = false;
    type->rank = 0;
    if (!oo_lexer_accept(&p->lexer, '['))
        return;
    while (oo_lexer_more(&p->lexer, dims.count, ']')) {
        const char *denotation = NULL;
        OO_PUSH(p->scratch, &dims, take_dim(p));
        denoted |= oo_take_text_note(p, "denotes", &denotation);
        OO_PUSH(p->scratch, &denotations, denotation);
    }
    type->rank = dims.count ? dims.count : OO_UNRANKED;
    if (dims.count)
        type->dims = (const oo_dim *const *)keep(p, (const void *)dims.items, dims.count);
    if (denoted)
        notes->dim_denotations =
            (const char *const *)keep(p, (const void *)denotations.items, dims.count);
}

static oo_dtype take_dtype(oo_parser *p)
{
    oo_token token = p->lexer.token;
    if (oo_lexer_accept_note(&p->lexer, "dtype")) {
        int64_t number = oo_take_int(p);
        if (number < INT32_MIN || number > INT32_MAX)
            oo_lexer_fail(&p->lexer, token, "this is out of range for an element type");
        oo_lexer_expect(&p->lexer, ')');
        return (oo_dtype)number;
    }
    oo_dtype dtype = oo_dtype_named(oo_spelling(p, token));
    if (dtype == OO_UNDEFINED && !oo_token_is(token, "undefined"))
        oo_lexer_expected(&p->lexer, "an element type such as float or int64");
    oo_lexer_take(&p->lexer);
    return dtype;
}

/* Takes the word and the parenthesis that open any type but a tensor's. */
static oo_type_kind take_kind(oo_parser *p)
{
    static const char *const words[] = {[OO_TYPE_SEQUENCE] = "seq",
                                        [OO_TYPE_OPTIONAL] = "optional",
                                        [OO_TYPE_MAP] = "map",
                                        [OO_TYPE_SPARSE] = "sparse_tensor",
                                        [OO_TYPE_OPAQUE] = "opaque"};
    for (int kind = OO_TYPE_SEQUENCE; kind < OO_COUNT(words); kind++) {
        if (oo_token_is(p->lexer.token, words[kind])) {
            oo_lexer_take(&p->lexer);
            oo_lexer_expect(&p->lexer, '(');
            return (oo_type_kind)kind;
        }
    }
    return oo_lexer_accept_note(&p->lexer, "unset") ? OO_TYPE_UNSET : OO_TYPE_TENSOR;
}

static const char *take_dotted_name(oo_parser *p)
{
    oo_buffer name = {.arena = p->ctx->arena};
    oo_append_text(&name, oo_take_name(p, p->scratch, "a name"));
    while (oo_lexer_accept(&p->lexer, '.'))
        oo_appendf(&name, ".%s", oo_take_name(p, p->scratch, "a name"));
    return oo_buffer_text(&name);
}

/* Nothing, `name`, `domain,` or `domain,name`. */
static void take_opaque_names(oo_parser *p, oo_type_notes *notes)
{
    if (oo_token_is(p->lexer.token, ")"))
        return;
    notes->opaque_name = take_dotted_name(p);
    if (!oo_lexer_accept(&p->lexer, ','))
        return;
    notes->opaque_domain = notes->opaque_name;
    notes->opaque_name = oo_token_is(p->lexer.token, ")") ? NULL : take_dotted_name(p);
}

/* Earlier releases wrote the names of an opaque type as notes. */
static const oo_type_notes *take_type_notes(oo_parser *p, oo_type_notes notes)
{
    bool any = notes.dim_denotations || notes.opaque_domain || notes.opaque_name;
    while (oo_take_text_note(p, "opaque_domain", &notes.opaque_domain) ||
           oo_take_text_note(p, "opaque_name", &notes.opaque_name) ||
           oo_take_text_note(p, "denotes", &notes.denotation) ||
           oo_take_wire_note(p, "type_wire", &notes.opaque))
        any = true;
    return any ? oo_memdup(p->ctx->arena, &notes, sizeof notes) : NULL;
}

static const oo_type *take_type(oo_parser *p, int depth)
{
    oo_check_nesting(p, depth, "types");
    if (p->lexer.token.annotated && oo_lexer_accept(&p->lexer, '?'))
        return NULL;
    oo_type_notes notes = {0};
    oo_type *type = OO_NEW(p->ctx->arena, oo_type);
    oo_type_kind kind = take_kind(p);
    *type = (oo_type){.kind = kind, .rank = OO_UNRANKED};
    if (kind == OO_TYPE_TENSOR || kind == OO_TYPE_SPARSE || kind == OO_TYPE_MAP)
        type->dtype = take_dtype(p);
    if (kind == OO_TYPE_TENSOR || kind == OO_TYPE_SPARSE)
        take_shape(p, type, &notes);
    if (kind == OO_TYPE_MAP)
        oo_lexer_expect(&p->lexer, ',');
    if (kind == OO_TYPE_OPAQUE)
        take_opaque_names(p, &notes);
    if ((kind == OO_TYPE_MAP || kind == OO_TYPE_SEQUENCE || kind == OO_TYPE_OPTIONAL) &&
        !oo_token_is(p->lexer.token, ")"))
        type->element = take_type(p, depth + 1);
    if (kind != OO_TYPE_TENSOR)
        oo_lexer_expect(&p->lexer, ')');
    type->notes = take_type_notes(p, notes);
    return type;
}

const oo_type *oo_take_type(oo_parser *p)
{
    return take_type(p, 0);
}

/* Whether the word of a type is a mere name here. Functions may have such inputs and outputs, and
 * text from before a word was reserved has it without quotes. */
static bool is_bare_name(const oo_parser *p)
{
    oo_lexer ahead = p->lexer;
    oo_lexer_take(&ahead);
    if (oo_lexer_accept_note(&ahead, "doc") || oo_lexer_accept_note(&ahead, "meta") ||
        oo_lexer_accept_note(&ahead, "wire"))
        return true;
    return ahead.token.kind != OO_TOKEN_END && strchr(",)>=", *ahead.token.text);
}

bool oo_at_declared_type(const oo_parser *p)
{
    return oo_at_type(p) && !is_bare_name(p);
}

bool oo_at_type(const oo_parser *p)
{
    oo_token token = p->lexer.token;
    char word[MAX_TYPE_WORD] = "";
    if (token.kind != OO_TOKEN_WORD || token.size >= sizeof word)
        return false;
    memcpy(word, token.text, token.size);
    /* Before a parenthesis, an element type's word is the name of a graph. */
    if (oo_dtype_named(word) || oo_token_is(token, "undefined"))
        return !oo_token_is(oo_lexer_peek(&p->lexer), "(");
    return oo_text_is_type_word(word) || (token.annotated && oo_text_is_annotation_word(word) &&
                                          oo_token_is(oo_lexer_peek(&p->lexer), "("));
}
