/* Printing attributes and nodes. */
#include <string.h>

#include "io/text/print.h"
#include "io/text/syntax.h"

/* Attributes. */

static bool value_is_printable(const oo_attr *attr)
{
    if (attr->reference)
        return true;
    switch (attr->kind) {
    case OO_ATTR_TYPE:
        return oo_type_is_printable(attr->type);
    case OO_ATTR_TENSOR:
        return attr->tensor != NULL;
    case OO_ATTR_GRAPH:
        return attr->graph != NULL;
    case OO_ATTR_FLOAT:
    case OO_ATTR_INT:
    case OO_ATTR_STRING:
    case OO_ATTR_FLOATS:
    case OO_ATTR_INTS:
    case OO_ATTR_STRINGS:
        return true;
    default:
        return false;
    }
}

static void print_word(oo_writer *w, const char *text)
{
    if (oo_text_is_word(text))
        oo_put(w, text);
    else
        oo_put_string(w, text);
}

static void print_float(oo_writer *w, const float *value)
{
    oo_put_real(w, OO_FLOAT, oo_load_bits(OO_FLOAT, value, 0));
}

/* onnx.parser takes any word that starts with inf or nan, and no letter next, for a number. */
static bool resembles_number(const char *word)
{
    static const char *const numbers[] = {"inf", "infinity", "nan"};
    for (int i = 0; i < OO_COUNT(numbers); i++) {
        size_t at = 0;
        while (numbers[i][at] && (word[at] | 0x20) == numbers[i][at])
            at++;
        if (!numbers[i][at] && (!word[at] || word[at] == '_'))
            return true;
    }
    return false;
}

static void print_subgraph(oo_writer *w, const oo_graph *graph)
{
    const char *name = graph->name ? graph->name : "";
    if (oo_text_is_word(name) && !oo_text_is_type_word(name) && !resembles_number(name) &&
        !oo_text_is_annotation_word(name))
        oo_put(w, name);
    else
        oo_put_stand_in(w, name);
    oo_print_graph(w, graph);
}

/* `value` points at a single value of that kind, in an attribute or in its list. */
static void print_single(oo_writer *w, oo_attr_kind kind, const void *value)
{
    const void *object = NULL;
    if (kind >= OO_ATTR_TENSOR)
        memcpy((void *)&object, value, sizeof object);
    if (kind == OO_ATTR_FLOAT)
        print_float(w, value);
    else if (kind == OO_ATTR_INT)
        oo_put_int(w, *(const int64_t *)value);
    else if (kind == OO_ATTR_STRING)
        oo_put_bytes(w, *(const oo_bytes *)value);
    else if (object && kind == OO_ATTR_TENSOR)
        oo_print_tensor(w, object);
    else if (object && kind == OO_ATTR_GRAPH)
        print_subgraph(w, object);
    else if (object && kind == OO_ATTR_SPARSE)
        oo_print_sparse(w, object);
    else if (object && kind == OO_ATTR_TYPE)
        oo_print_type(w, object);
    else
        oo_put(w, "?");
}

static void print_attr_value(oo_writer *w, const oo_attr *attr)
{
    oo_attr_kind item = oo_text_item_kind(attr->kind);
    if (item == attr->kind) {
        print_single(w, item, &attr->i);
        return;
    }
    const char *items = (const char *)attr->ints;
    oo_put(w, "[");
    for (int i = 0; i < attr->count; i++) {
        oo_put_separator(w, i, attr->count);
        print_single(w, item, items + (size_t)i * oo_text_item_size(item));
    }
    oo_put(w, "]");
}

static void print_attr(oo_writer *w, const oo_attr *attr)
{
    bool empty = oo_text_item_kind(attr->kind) != attr->kind && attr->count == 0;
    print_word(w, attr->name);
    if (attr->kind != OO_ATTR_UNDEFINED &&
        (attr->reference || empty || !value_is_printable(attr))) {
        oo_put(w, ": ");
        oo_put(w, oo_attr_kind_name(attr->kind));
    }
    oo_put(w, attr->reference ? " = @" : " = ");
    if (attr->reference)
        oo_put_name(w, attr->reference);
    else
        print_attr_value(w, attr);
    oo_print_notes(w, attr->notes);
}

/* The plain version lacks those it cannot spell, and their punctuation. */
void oo_print_attrs(oo_writer *w, const char *const *names, int name_count, const oo_attr *attrs,
                    int count, bool spread)
{
    int last_plain = name_count - 1;
    for (int i = 0; i < count; i++)
        if (value_is_printable(&attrs[i]))
            last_plain = name_count + i;
    if (name_count + count == 0)
        return;
    oo_put_in(w, last_plain < 0 ? OO_EXACT : OO_BOTH, " <");
    w->indent += spread;
    for (int i = 0; i < name_count + count; i++) {
        bool hidden = i >= name_count && !value_is_printable(&attrs[i - name_count]);
        if (spread)
            oo_end_line(w);
        w->hidden += hidden;
        if (i < name_count)
            oo_put_name(w, names[i]);
        else
            print_attr(w, &attrs[i - name_count]);
        if (i + 1 < name_count + count)
            oo_put_in(w, i < last_plain ? OO_BOTH : OO_EXACT, spread ? "," : ", ");
        w->hidden -= hidden;
    }
    w->indent -= spread;
    if (spread)
        oo_end_line(w);
    oo_put_in(w, last_plain < 0 ? OO_EXACT : OO_BOTH, ">");
}

/* Nodes. */

static void print_operator(oo_writer *w, const oo_node *node)
{
    if (node->domain && *node->domain) {
        oo_put_dotted_name(w, node->domain);
        oo_put(w, ".");
    }
    print_word(w, node->op_type);
    if (node->overload && *node->overload) {
        oo_put(w, ":");
        print_word(w, node->overload);
    }
}

static void print_operand(oo_writer *w, int index, const oo_value *value)
{
    oo_put(w, index ? ", " : "");
    oo_put_name(w, value ? value->name : NULL);
}

void oo_print_node(oo_writer *w, const oo_node *node)
{
    if (node->name && *node->name) {
        oo_put(w, "[");
        oo_put_name(w, node->name);
        oo_put(w, "] ");
    }
    for (int i = 0; i < node->output_count; i++)
        print_operand(w, i, node->outputs[i]);
    oo_put(w, node->output_count ? " = " : "= ");
    print_operator(w, node);
    if (!node->has_subgraphs)
        oo_print_attrs(w, NULL, 0, node->attrs, node->attr_count, false);
    oo_put(w, " (");
    for (int i = 0; i < node->input_count; i++)
        print_operand(w, i, node->inputs[i].value);
    oo_put(w, ")");
    if (node->has_subgraphs)
        oo_print_attrs(w, NULL, 0, node->attrs, node->attr_count, true);
    oo_print_notes(w, node->notes);
    oo_end_line(w);
}
