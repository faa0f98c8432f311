/* The parts of the parser. What they return lives in the context. */
#pragma once

#include "io/binary/external_data.h"
#include "io/name_scope.h"
#include "io/text/lexer.h"

typedef struct {
    oo_ctx *ctx;
    oo_arena *scratch; /* lives until the whole text is read */
    oo_lexer lexer;
    oo_data_folder *folder;
    oo_buffer number;
} oo_parser;

typedef OO_VEC(oo_property) oo_properties;

/* Fails if `depth` levels of `what` are too many. */
void oo_check_nesting(oo_parser *p, int depth, const char *what);

/* The token with a NUL after it, until the next call. */
const char *oo_spelling(oo_parser *p, oo_token token);
int64_t oo_take_int(oo_parser *p);
/* inf or nan, with any sign, or a number with a point or an exponent. */
bool oo_at_real(const oo_parser *p);
/* The bits of a float or a double. */
uint64_t oo_take_real(oo_parser *p, oo_dtype dtype);
oo_bytes oo_take_bytes(oo_parser *p);
const char *oo_take_string(oo_parser *p);
/* A word or a string; `what` is for the message if there is neither. */
const char *oo_take_name(oo_parser *p, oo_arena *arena, const char *what);
/* Appends `"key" : "value", ...` up to and including `close`. */
void oo_take_properties(oo_parser *p, oo_properties *properties, char close);

typedef struct {
    const char *doc;
    oo_properties properties;
    oo_bytes opaque;
} oo_notes_draft;

/* These return false if the annotation does not follow. The first two take `word("...")`. */
bool oo_take_text_note(oo_parser *p, const char *word, const char **text);
bool oo_take_wire_note(oo_parser *p, const char *word, oo_bytes *bytes);
bool oo_take_note(oo_parser *p, oo_notes_draft *draft);
/* NULL if there are none. */
const oo_notes *oo_finish_notes(oo_parser *p, const oo_notes_draft *draft);
const oo_notes *oo_take_notes(oo_parser *p);

bool oo_at_type(const oo_parser *p);
/* At a type that a name follows. */
bool oo_at_declared_type(const oo_parser *p);
const oo_type *oo_take_type(oo_parser *p);

/* The elements or the external data of a tensor, whose type began at `start`. */
oo_tensor *oo_take_elements(oo_parser *p, const oo_type *type, const char *name, oo_token start);
/* The annotation `tensor(...)`, if it follows. */
void oo_take_tensor_notes(oo_parser *p, oo_tensor *tensor);
/* After a type, in an attribute: whether a tensor follows, and that tensor. */
bool oo_at_tensor(const oo_parser *p);
const oo_tensor *oo_take_tensor(oo_parser *p, const oo_type *type, oo_token start);
/* After `sparse(`. */
const oo_sparse *oo_take_sparse(oo_parser *p);

typedef struct {
    const char *name;
    int line, column;
} oo_text_operand;

/* A graph that is being read. */
typedef struct {
    oo_parser *p;
    oo_graph *graph;
    oo_scope *scope;
    int depth;
    /* Of the node that is being read. */
    OO_VEC(oo_text_operand) inputs, outputs;
    OO_VEC(oo_attr) attrs;
    oo_buffer list;
} oo_text_body;

/* After its name. */
oo_attr oo_take_attr(oo_text_body *b, const char *name);
void oo_take_node(oo_text_body *b);
/* After its name. `outer` is NULL for the main graph. */
void oo_take_graph(oo_parser *p, oo_graph *graph, const oo_text_body *outer);
