/* The recurrence of linear attention, as a Scan over the tokens.
 *
 *   state    [batch, heads, key size, value size]
 *   q        [batch, time, heads, queries of a head, key size]
 *   k        [batch, time, heads, key size]
 *   v        [batch, time, heads, value size]
 *   decay    [batch, time, heads, key size or 1], a logarithm; or none
 *   beta     [batch, time, heads or 1, 1]; or none, and then values are written without correction
 *
 * It gives the last state and what the queries read. With a `trace` of "states" or "updates", it
 * also gives each token's state, or the row that the token wrote. All but the first start with
 * [batch, time, heads]. A token of zeros leaves the state as it is. */
#include "base/strings.h"
#include "ir/build/branches_and_loops.h"
#include "ir/build/channel_layout.h"
#include "ir/graph/value_queries.h"
#include "patterns/helpers/putting_back.h"
#include "patterns/term.h"

enum {
    STATE,
    QUERY,
    KEY,
    VALUE,
    DECAY,
    BETA,
    OPERAND_COUNT,
    MOST_RESULTS = 3
};

static const int ranks[OPERAND_COUNT] = {4, 5, 4, 4, 4, 4};

/* `token` holds the operands without their time axis. Returns the number of results. */
static int build_step(oo_builder *b, oo_value *const *token, const char *trace, oo_value **results)
{
    oo_value *state = token[STATE];
    if (token[DECAY])
        state = OO_EMIT(b, Mul, state,
                        oo_build_unsqueeze(b, OO_EMIT(b, Exp, token[DECAY]), OO_INTS(3)));
    oo_value *update = oo_build_unsqueeze(b, token[VALUE], OO_INTS(2));
    if (token[BETA]) {
        oo_value *held = OO_EMIT(b, MatMul, oo_build_unsqueeze(b, token[KEY], OO_INTS(2)), state);
        update = OO_EMIT(b, Mul, OO_EMIT(b, Sub, update, held),
                         oo_build_unsqueeze(b, token[BETA], OO_INTS(3)));
    }
    oo_value *written = OO_EMIT(b, Mul, oo_build_unsqueeze(b, token[KEY], OO_INTS(3)), update);
    results[0] = OO_EMIT(b, Add, state, written);
    results[1] = OO_EMIT(b, MatMul, token[QUERY], results[0]);
    results[2] = oo_same_text(trace, "states")    ? results[0]
                 : oo_same_text(trace, "updates") ? update
                                                  : NULL;
    return results[2] ? 3 : 2;
}

static int build_only_step(oo_builder *b, oo_value *const *operands, const char *trace,
                           oo_value **results)
{
    oo_value *token[OPERAND_COUNT] = {operands[STATE]};
    for (int i = QUERY; i < OPERAND_COUNT; i++)
        token[i] = operands[i] ? oo_build_squeeze(b, operands[i], OO_INTS(1)) : NULL;
    int count = build_step(b, token, trace, results);
    for (int i = 1; i < count; i++)
        results[i] = oo_build_unsqueeze(b, results[i], OO_INTS(1));
    return count;
}

/* Runtimes cannot scan an empty sequence, so that gets one token of zeros. NULL if none is. */
static oo_value *build_spare_tokens(oo_builder *b, oo_value *x, oo_value *length)
{
    if (oo_dim_at_least(b->ctx, oo_dim_of(x, 1), 1))
        return NULL;
    return oo_build_cast(b, OO_EMIT(b, Equal, length, oo_build_ints(b, OO_INTS(0))), OO_INT64);
}

static oo_value *build_item_input(oo_builder *body, const oo_value *whole)
{
    return oo_build_input(body, oo_tensor_type(body->ctx, oo_dtype_of(whole), oo_rank(whole) - 1,
                                               whole->type->dims + 1));
}

static int build_scan(oo_builder *b, oo_value *const *operands, const char *trace,
                      oo_value **results)
{
    oo_value *zero = oo_build_ints(b, OO_INTS(0));
    oo_value *length = oo_build_dims(b, operands[QUERY], OO_INTS(1));
    oo_value *spare = build_spare_tokens(b, operands[QUERY], length);
    oo_builder body = oo_build_subgraph(b, "token");
    oo_value *inputs[OPERAND_COUNT] = {operands[STATE]};
    oo_value *token[OPERAND_COUNT] = {oo_build_input(&body, operands[STATE]->type)};
    int input_count = 1;
    for (int i = QUERY; i < OPERAND_COUNT; i++) {
        if (!operands[i])
            continue;
        oo_value *sequence = oo_build_move_axis(b, operands[i], 1, 0);
        token[i] = build_item_input(&body, sequence);
        inputs[input_count++] = spare ? oo_build_pad_along(b, sequence, 0, zero, spare) : sequence;
    }
    int count = build_step(&body, token, trace, results);
    for (int i = 0; i < count; i++)
        oo_build_output(&body, results[i]);
    const oo_node *scan = oo_build_node(b, OO_OP_Scan,
                                        OO_ATTRS(oo_attr_graph("body", body.graph),
                                                 oo_attr_int("num_scan_inputs", input_count - 1)),
                                        inputs, input_count, count);
    oo_close_subgraph(b, &body);
    results[0] = scan->outputs[0];
    for (int i = 1; i < count; i++) {
        oo_value *stacked = scan->outputs[i];
        if (spare)
            stacked = OO_EMIT(b, Slice, stacked, zero, length, zero);
        results[i] = oo_build_transpose(b, stacked, OO_INTS(1, 0, 2, 3, 4));
    }
    return count;
}

static OO_HELPER(linear_recurrence)
{
    oo_value *operands[OPERAND_COUNT] = {0};
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (args[i].kind != OO_TERM_VALUE)
            continue;
        operands[i] = oo_build_ranked(b, args[i].value, ranks[i]);
        if (oo_rank(operands[i]) != ranks[i])
            return oo_decline("an operand of the recurrence has the wrong rank");
    }
    oo_value *results[MOST_RESULTS];
    const char *trace = args[OPERAND_COUNT].text;
    int count = oo_static_dim(operands[QUERY], 1) == 1
                    ? build_only_step(b, operands, trace, results)
                    : build_scan(b, operands, trace, results);
    oo_term *terms = OO_NEW_ARRAY(b->scratch, oo_term, count);
    for (int i = 0; i < count; i++)
        terms[i] = oo_term_value(results[i]);
    return oo_term_list(terms, count);
}

const oo_helper oo_helpers_linear_recurrence[] = {
    {"linear_recurrence", "vvvvaas", linear_recurrence},
    {0},
};
