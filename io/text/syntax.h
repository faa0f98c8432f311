/* What the printer and the parser must agree on. */
#pragma once

#include "ir/types/attr.h"

/* Comments that we read: one adds its words to the text, the other replaces its line. */
#define OO_TEXT_ADDS "#@ "
#define OO_TEXT_REPLACES "#@= "
/* Ends the line of a tensor whose elements were left out. */
#define OO_TEXT_ABBREVIATED "elements abbreviated"

static inline bool oo_text_starts_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static inline bool oo_text_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool oo_text_continues_word(char c)
{
    return oo_text_starts_word(c) || oo_text_is_digit(c);
}

bool oo_text_is_word(const char *text);
bool oo_text_is_dotted_words(const char *text);
/* The standard syntax takes it for the start of a type. */
bool oo_text_is_type_word(const char *word);
/* In an annotation it starts a type or a sparse tensor, if a parenthesis follows. */
bool oo_text_is_annotation_word(const char *word);

/* The type of each number between a tensor's braces: a complex element is two floats, a small
 * float is its bit pattern, and 4-bit, 2-bit and unknown types are bytes. */
oo_dtype oo_text_item_type(oo_dtype dtype);
int64_t oo_text_item_count(const oo_tensor *tensor);

/* What a list attribute holds; any other kind is its own item. */
oo_attr_kind oo_text_item_kind(oo_attr_kind kind);
size_t oo_text_item_size(oo_attr_kind item);

/* As oo_printable_prefix, but text keeps its tabs. */
size_t oo_text_harmless_length(const unsigned char *at, size_t left);
