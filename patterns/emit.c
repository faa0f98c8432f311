/* Turning a rule's terms into a node's inputs and attributes. */
#include "ir/graph/value_queries.h"
#include "patterns/attempt.h"

#include <string.h>

static oo_attr_kind natural_kind(oo_term term)
{
    bool is_list = term.kind == OO_TERM_LIST;
    if (term.kind == OO_TERM_VALUE)
        return OO_ATTR_TENSOR;
    if ((is_list && term.count ? term.items[0] : term).kind == OO_TERM_TEXT)
        return is_list ? OO_ATTR_STRINGS : OO_ATTR_STRING;
    if (oo_literal_dtype(term) == OO_FLOAT)
        return is_list ? OO_ATTR_FLOATS : OO_ATTR_FLOAT;
    return is_list ? OO_ATTR_INTS : OO_ATTR_INT;
}

static bool fill_list(oo_arena *arena, oo_term term, oo_attr *attr)
{
    if (!oo_term_as_list(arena, term, &term))
        return false;
    float *floats = OO_NEW_ARRAY(arena, float, term.count);
    oo_bytes *strings = OO_NEW_ARRAY(arena, oo_bytes, term.count);
    for (int i = 0; i < term.count; i++) {
        double number = 0;
        const char *text = oo_term_as_text(term.items[i]);
        if (attr->kind == OO_ATTR_FLOATS ? !oo_term_as_number(term.items[i], &number) : !text)
            return false;
        floats[i] = (float)number;
        strings[i] = (oo_bytes){text, text ? strlen(text) : 0};
    }
    attr->count = term.count;
    if (attr->kind == OO_ATTR_FLOATS)
        attr->floats = floats;
    else
        attr->strings = strings;
    return true;
}

bool oo_term_to_attr(oo_builder *b, oo_op op, const char *name, oo_term term, oo_attr *attr)
{
    if (term.kind == OO_TERM_ATTR) {
        *attr = *term.attrs;
        attr->name = name;
        return true;
    }
    const oo_attr_spec *spec = oo_schema_attr(oo_schema_newest(op), name);
    *attr = (oo_attr){.name = name, .kind = spec ? spec->value.kind : natural_kind(term)};
    double number = 0;
    oo_ints ints = {0};
    bool converted = false;
    switch (attr->kind) {
    case OO_ATTR_INT:
        return oo_term_as_int(term, &attr->i);
    case OO_ATTR_FLOAT:
        converted = oo_term_as_number(term, &number);
        attr->f = (float)number;
        return converted;
    case OO_ATTR_STRING:
        *attr = oo_attr_string(name, term.kind == OO_TERM_TEXT ? term.text : "");
        return term.kind == OO_TERM_TEXT;
    case OO_ATTR_INTS:
        converted = oo_term_as_ints(b->scratch, term, &ints);
        *attr = oo_attr_ints(name, ints);
        return converted;
    case OO_ATTR_FLOATS:
    case OO_ATTR_STRINGS:
        return fill_list(b->scratch, term, attr);
    case OO_ATTR_TENSOR:
        attr->tensor = oo_constant(oo_term_to_value(b, term, NULL));
        return attr->tensor != NULL;
    default:
        return false;
    }
}

/* A type that an operator gained after this opset does not change what a rule builds before. */
enum {
    OLDEST_OPSET_FOR_LITERALS = 26
};

static const oo_schema *schema_for_literals(const oo_builder *b, oo_op op)
{
    int64_t opset = oo_builder_opset(b);
    const oo_schema *newest = oo_schema_newest(op);
    const oo_schema *own =
        oo_schema_at(op, opset < OLDEST_OPSET_FOR_LITERALS ? OLDEST_OPSET_FOR_LITERALS : opset);
    return own && own->input_count == newest->input_count ? own : newest;
}

/* The literal at `index` takes a sibling's element type, else one that its place allows. */
static oo_value *literal_input(oo_builder *b, const oo_schema *schema, oo_term inputs, int index)
{
    oo_term literal = inputs.items[index];
    const oo_formal *formal = schema ? oo_schema_input(schema, index) : NULL;
    oo_dtype dtype = oo_literal_dtype(literal);
    if (!formal)
        return oo_term_to_dtype(b, literal, dtype);
    for (int i = 0; formal->group >= 0 && i < inputs.count && oo_schema_input(schema, i); i++) {
        if (oo_schema_input(schema, i)->group != formal->group && schema->op != OO_OP_Pow)
            continue;
        if (inputs.items[i].kind == OO_TERM_VALUE)
            return oo_term_to_value(b, literal, inputs.items[i].value);
        if (oo_literal_dtype(inputs.items[i]) == OO_FLOAT)
            dtype = OO_FLOAT;
    }
    if (formal->tensors && !(formal->tensors >> dtype & 1))
        dtype = (oo_dtype)__builtin_ctz(formal->tensors);
    return oo_term_to_dtype(b, literal, dtype);
}

/* The results of a node that is too new for the model; its own if nothing older gives them. */
static oo_value **without_raising(oo_builder *b, oo_node *node, int64_t needed_before)
{
    int64_t needed = b->needed_opset;
    oo_value **results = OO_NEW_ARRAY(b->scratch, oo_value *, node->output_count);
    b->needed_opset = needed_before;
    if (b->spell_out(b->spell_out_user, node, results))
        return results;
    b->needed_opset = needed;
    return node->outputs;
}

oo_term oo_emit(oo_builder *b, oo_op_ref op, oo_attrs attrs, oo_term inputs, int output_count)
{
    oo_value **values = OO_NEW_ARRAY(b->scratch, oo_value *, inputs.count);
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i].kind == OO_TERM_NONE)
            continue;
        values[i] = inputs.items[i].kind == OO_TERM_VALUE
                        ? inputs.items[i].value
                        : literal_input(b, schema_for_literals(b, op.op), inputs, i);
        if (!values[i])
            return oo_decline(oo_format(
                b->scratch, "input %d of %s is neither a graph value nor a literal of its type", i,
                op.op ? oo_op_name(op.op) : op.name));
    }
    int count = output_count ? output_count : 1;
    if (op.op && count < oo_schema_newest(op.op)->min_outputs)
        count = oo_schema_newest(op.op)->min_outputs;
    int64_t needed_before = b->needed_opset, opset = oo_builder_opset(b);
    oo_node *node =
        op.op ? oo_build_node(b, op.op, attrs, values, inputs.count, count)
              : oo_build_custom(b, op.domain, op.name, attrs, values, inputs.count, count);
    oo_value **outputs = node->outputs;
    if (b->spell_out && !b->failure && oo_builder_opset(b) > opset)
        outputs = without_raising(b, node, needed_before);
    if (!output_count)
        return oo_term_value(op.op && count == 1 ? oo_constant_if_known(b, outputs[0])
                                                 : outputs[0]);
    oo_term *results = OO_NEW_ARRAY(b->scratch, oo_term, count);
    for (int i = 0; i < count; i++)
        results[i] = oo_term_value(outputs[i]);
    return oo_term_list(results, output_count);
}
