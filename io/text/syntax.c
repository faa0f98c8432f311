#include "io/text/syntax.h"

#include "base/strings.h"

#include <string.h>

bool oo_text_is_word(const char *text)
{
    if (!oo_text_starts_word(*text))
        return false;
    while (oo_text_continues_word(*text))
        text++;
    return !*text;
}

bool oo_text_is_dotted_words(const char *text)
{
    for (bool start = true;; start = *text++ == '.') {
        if (start && !oo_text_starts_word(*text))
            return false;
        if (*text != '.' && !oo_text_continues_word(*text))
            return !*text;
    }
}

bool oo_text_is_type_word(const char *word)
{
    static const char *const containers[] = {"seq", "map", "optional", "sparse_tensor", "opaque"};
    for (int i = 0; i < OO_COUNT(containers); i++)
        if (strcmp(word, containers[i]) == 0)
            return true;
    return oo_dtype_named(word) != OO_UNDEFINED || strcmp(word, "undefined") == 0;
}

oo_dtype oo_text_item_type(oo_dtype dtype)
{
    switch (dtype) {
    case OO_COMPLEX64:
    case OO_FLOAT:
        return OO_FLOAT;
    case OO_COMPLEX128:
    case OO_DOUBLE:
        return OO_DOUBLE;
    case OO_FLOAT16:
    case OO_BFLOAT16:
        return OO_UINT16;
    case OO_STRING:
    case OO_BOOL:
    case OO_FLOAT6E2M3:
    case OO_FLOAT6E3M2:
        return dtype;
    default:
        return oo_dtype_is_integer(dtype) && oo_dtype_bits(dtype) >= 8 ? dtype : OO_UINT8;
    }
}

int64_t oo_text_item_count(const oo_tensor *tensor)
{
    oo_dtype item = oo_text_item_type(tensor->dtype);
    return item == tensor->dtype ? tensor->count
                                 : (int64_t)(tensor->size / oo_payload_size(item, 1));
}

bool oo_text_is_annotation_word(const char *word)
{
    static const char *const words[] = {"dtype", "unset", "sparse"};
    for (int i = 0; i < OO_COUNT(words); i++)
        if (strcmp(word, words[i]) == 0)
            return true;
    return false;
}

oo_attr_kind oo_text_item_kind(oo_attr_kind kind)
{
    if (kind >= OO_ATTR_FLOATS && kind <= OO_ATTR_GRAPHS)
        return (oo_attr_kind)(kind - OO_ATTR_FLOATS + OO_ATTR_FLOAT);
    if (kind == OO_ATTR_SPARSES)
        return OO_ATTR_SPARSE;
    return kind == OO_ATTR_TYPES ? OO_ATTR_TYPE : kind;
}

size_t oo_text_item_size(oo_attr_kind item)
{
    switch (item) {
    case OO_ATTR_FLOAT:
        return sizeof(float);
    case OO_ATTR_INT:
        return sizeof(int64_t);
    case OO_ATTR_STRING:
        return sizeof(oo_bytes);
    default:
        return sizeof(void *);
    }
}

size_t oo_text_harmless_length(const unsigned char *at, size_t left)
{
    return *at == '\t' ? 1 : (size_t)oo_printable_prefix((const char *)at, left);
}
