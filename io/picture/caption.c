#include "io/picture/caption.h"

#include "base/number.h"
#include "base/strings.h"

enum {
    LONGEST_CAPTION = 400,
    MOST_ITEMS = 8
};

const char *oo_caption(oo_arena *arena, const char *text)
{
    const char *safe = oo_safe_text(arena, text ? text : "");
    int size = 0;
    while (safe[size] && size < LONGEST_CAPTION)
        size += oo_printable_size(safe + size);
    return safe[size] ? oo_format(arena, "%.*s...", size, safe) : safe;
}

const char *oo_value_caption(oo_arena *arena, const oo_value *value)
{
    return value->name ? oo_caption(arena, value->name)
                       : oo_format(arena, "%%%u", (unsigned)value->id);
}

const char *oo_type_caption(oo_arena *arena, const oo_value *value)
{
    return value->type ? oo_caption(arena, oo_type_text(arena, value->type)) : "";
}

const char *oo_operator_caption(oo_arena *arena, const oo_node *node)
{
    return oo_caption(arena, oo_is_default_domain(node->domain)
                                 ? node->op_type
                                 : oo_format(arena, "%s.%s", node->domain, node->op_type));
}

const char *oo_elements_caption(oo_arena *arena, const oo_tensor *tensor)
{
    bool is_float = tensor && oo_dtype_is_float(tensor->dtype);
    if (!tensor || !tensor->data || tensor->count > MOST_ITEMS ||
        !(is_float || oo_dtype_is_integer(tensor->dtype) || tensor->dtype == OO_BOOL))
        return "";
    oo_buffer text = {.arena = arena};
    oo_append_text(&text, "{");
    for (int i = 0; i < tensor->count; i++) {
        oo_append_text(&text, i ? ", " : "");
        if (tensor->dtype == OO_DOUBLE || tensor->dtype == OO_UINT64)
            oo_append_double(&text, oo_tensor_double(tensor, i));
        else if (is_float)
            oo_append_float(&text, (float)oo_tensor_double(tensor, i));
        else
            oo_append_int64(&text, oo_tensor_int(tensor, i));
    }
    oo_append_text(&text, "}");
    return oo_buffer_text(&text);
}

static void append_list(oo_buffer *text, const oo_attr *attr)
{
    oo_append_text(text, "[");
    for (int i = 0; i < attr->count && i < MOST_ITEMS; i++) {
        oo_append_text(text, i ? ", " : "");
        if (attr->kind == OO_ATTR_INTS)
            oo_append_int64(text, attr->ints[i]);
        else if (attr->kind == OO_ATTR_FLOATS)
            oo_append_float(text, attr->floats[i]);
        else
            oo_append_text(text, oo_caption(text->arena, attr->strings[i].data));
    }
    oo_append_text(text, attr->count > MOST_ITEMS ? ", ...]" : "]");
}

static void append_attr(oo_buffer *text, const oo_attr *attr)
{
    const char *elements = attr->kind == OO_ATTR_TENSOR && !attr->reference
                               ? oo_elements_caption(text->arena, attr->tensor)
                               : "";
    if (attr->reference)
        oo_appendf(text, "@%s", oo_caption(text->arena, attr->reference));
    else if (attr->kind == OO_ATTR_INT)
        oo_append_int64(text, attr->i);
    else if (attr->kind == OO_ATTR_FLOAT)
        oo_append_float(text, attr->f);
    else if (attr->kind == OO_ATTR_STRING)
        oo_append_text(text, oo_caption(text->arena, attr->s.data));
    else if (attr->kind == OO_ATTR_INTS || attr->kind == OO_ATTR_FLOATS ||
             attr->kind == OO_ATTR_STRINGS)
        append_list(text, attr);
    else
        oo_append_text(text, *elements ? elements : oo_attr_kind_name(attr->kind));
}

const char *oo_attrs_caption(oo_arena *arena, const oo_node *node, const char *separator)
{
    oo_buffer text = {.arena = arena};
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i].kind == OO_ATTR_GRAPH)
            continue;
        oo_appendf(&text, "%s%s=", text.size ? separator : "",
                   oo_caption(arena, node->attrs[i].name));
        append_attr(&text, &node->attrs[i]);
    }
    return oo_buffer_text(&text);
}
