#include "passes/autodiff/gradients/loop_history.h"

#include "ir/build/branches_and_loops.h"
#include "ir/graph/operand.h"
#include "ir/graph/value_queries.h"
#include "ir/infer/infer.h"

#include <string.h>

/* The opset since which a Loop can carry a sequence. */
enum {
    FIRST_SEQUENCE_LOOP = 13
};

struct oo_history {
    enum {
        STACKED,   /* `store` has a row for each iteration */
        LISTED,    /* `store` is a sequence, for a shape that may change */
        FLATTENED, /* `store` holds all the sequences' items, from `starts` on and `counts` many */
        OPTIONAL,  /* `store` is a stack of whether it was present, and `content` has the rest */
    } kind;
    const oo_type *type;
    oo_value *store, *starts, *counts;
    const oo_history *content;
};

bool oo_keeps_shape(const oo_value *value, const oo_graph *body)
{
    return oo_rank(value) >= 0 &&
           oo_type_outside(oo_graph_ctx(body), value->type, body) == value->type;
}

/* A Scan that lists something for its outputs must list it for each. */
static void append_default(oo_arena *arena, oo_node *node, const char *name)
{
    oo_ints listed = oo_get_ints(node, name);
    if (!listed.count)
        return;
    int64_t *longer = OO_NEW_ARRAY(arena, int64_t, listed.count + 1);
    memcpy(longer, listed.items, listed.count * sizeof *longer);
    oo_set_attr(node, oo_attr_ints(name, (oo_ints){longer, listed.count + 1}));
}

oo_value *oo_save_stacked(oo_builder *body, oo_value *value)
{
    oo_node *node = body->graph->owner;
    oo_build_output(body, value);
    append_default(body->scratch, node, "scan_output_axes");
    append_default(body->scratch, node, "scan_output_directions");
    return oo_ensure_output(node, node->output_count);
}

/* The body's input for one more carried value: a sequence that starts empty. */
static oo_value *open_store(oo_builder *body, const oo_value *value)
{
    oo_node *loop = body->graph->owner;
    oo_builder before = oo_builder_new(body->scratch, loop->graph, loop);
    oo_value *empty = oo_build_empty_sequence(&before, oo_innermost_dtype(value));
    oo_set_input(loop, body->graph->inputs.count, empty);
    oo_close_subgraph(body, &before);
    oo_value *store = oo_build_input(body, oo_shapeless_type(body->ctx, empty->type));
    oo_model *model = loop->graph->model;
    if (oo_builder_opset(body) < FIRST_SEQUENCE_LOOP)
        model->needed_opset = FIRST_SEQUENCE_LOOP;
    if (loop->schema->since < FIRST_SEQUENCE_LOOP)
        loop->schema = oo_schema_at(OO_OP_Loop, FIRST_SEQUENCE_LOOP);
    return store;
}

/* Carried values come before the scan outputs, which move up to make room. */
static oo_value *close_store(oo_builder *body, oo_value *next)
{
    oo_graph *graph = body->graph;
    oo_node *loop = graph->owner;
    int place = graph->inputs.count - 3;
    oo_output *output = oo_build_output(body, next);
    for (int i = loop->output_count; i > place; i--) {
        graph->outputs.items[i + 1] = graph->outputs.items[i];
        oo_set_output(loop, i, loop->outputs[i - 1]);
    }
    graph->outputs.items[place + 1] = output;
    oo_set_output(loop, place, NULL);
    return oo_ensure_output(loop, place);
}

/* `onto`, followed by `count` items of `from`, beginning at `start` or with NULL at the first. */
static oo_value *append_items(oo_builder *b, oo_value *onto, oo_value *from, oo_value *start,
                              oo_value *count)
{
    oo_counted_loop loop = oo_loop_begin(b, "append_items");
    oo_builder *body = &loop.body;
    oo_value *done = oo_loop_carry_sequence(&loop, onto);
    oo_value *position = start ? OO_EMIT(body, Add, start, loop.index) : loop.index;
    oo_build_output(body,
                    OO_EMIT(body, SequenceInsert, done, OO_EMIT(body, SequenceAt, from, position)));
    return oo_loop_end(&loop, count)->outputs[0];
}

static void save_sequence(oo_builder *body, oo_value *sequence, oo_history *history)
{
    oo_value *store = open_store(body, sequence);
    oo_value *count = OO_EMIT(body, SequenceLength, sequence);
    history->kind = FLATTENED;
    history->store = close_store(body, append_items(body, store, sequence, NULL, count));
    history->starts = oo_save_stacked(body, OO_EMIT(body, SequenceLength, store));
    history->counts = oo_save_stacked(body, count);
}

static void save_optional(oo_builder *body, oo_value *optional, oo_history *history)
{
    oo_value *present = OO_EMIT(body, OptionalHasElement, optional);
    oo_choice choice = oo_if_begin(body);
    oo_value *content = OO_EMIT(&choice.yes, OptionalGetElement, optional);
    oo_build_output(&choice.yes, content);
    oo_build_output(&choice.no, oo_build_dummy(&choice.no, content));
    history->kind = OPTIONAL;
    history->store = oo_save_stacked(body, present);
    history->content = oo_save_history(body, oo_if_end(&choice, present)->outputs[0]);
}

const oo_history *oo_save_history(oo_builder *body, oo_value *value)
{
    oo_history *history = OO_NEW(body->scratch, oo_history);
    history->type = oo_shapeless_type(body->ctx, value->type);
    if (oo_keeps_shape(value, body->graph)) {
        history->kind = STACKED;
        history->store = oo_save_stacked(body, value);
    } else if (oo_is_sequence(value)) {
        save_sequence(body, value, history);
    } else if (oo_is_optional(value)) {
        save_optional(body, value, history);
    } else {
        oo_value *store = open_store(body, value);
        history->kind = LISTED;
        history->store = close_store(body, OO_EMIT(body, SequenceInsert, store, value));
    }
    return history;
}

static oo_value *read_optional(oo_builder *b, const oo_history *history, oo_value *iteration)
{
    oo_choice choice = oo_if_begin(b);
    oo_value *content = oo_read_history(&choice.yes, history->content, iteration);
    oo_build_output(&choice.yes, OO_EMIT(&choice.yes, Optional, content));
    oo_attr type = {.name = "type", .kind = OO_ATTR_TYPE, .type = history->type->element};
    oo_build_output(&choice.no,
                    oo_build_value(&choice.no, OO_OP_Optional, OO_ATTRS(type), NULL, 0));
    return oo_if_end(&choice, OO_EMIT(b, Gather, history->store, iteration))->outputs[0];
}

oo_value *oo_read_history(oo_builder *b, const oo_history *history, oo_value *iteration)
{
    if (history->kind == STACKED)
        return OO_EMIT(b, Gather, history->store, iteration);
    if (history->kind == LISTED)
        return OO_EMIT(b, SequenceAt, history->store, iteration);
    if (history->kind == OPTIONAL)
        return read_optional(b, history, iteration);
    oo_value *empty = oo_build_empty_sequence(b, oo_innermost_dtype(history->store));
    oo_value *start = OO_EMIT(b, Gather, history->starts, iteration);
    return append_items(b, empty, history->store, start,
                        OO_EMIT(b, Gather, history->counts, iteration));
}
