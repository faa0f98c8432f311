#include "passes/weights/ties.h"

#include "ir/words.h"
#include "passes/weights/tables.h"

enum {
    KEY_SAMPLES = 4,
    SAMPLES = 48,
    SMALLEST_TWIN = 6, /* elements; fewer are equal by chance */
};

typedef struct {
    oo_arena *arena;
    const oo_module *module;
    oo_map by_name, by_diagonal, by_source;
    oo_ties ties;
} search;

static double element(oo_ctx *ctx, const oo_tensor *matrix, int64_t row, int64_t column)
{
    return oo_peek_element(ctx, matrix, row * matrix->dims[1] + column);
}

/* Bit for bit, at places spread over the matrix. A symmetric one is not taken for its transpose. */
static bool is_transpose_of(oo_ctx *ctx, const oo_tensor *a, const oo_tensor *b)
{
    if (a->dims[0] != b->dims[1] || a->dims[1] != b->dims[0])
        return false;
    bool is_square = a->dims[0] == a->dims[1], tells = false;
    double first = element(ctx, a, 0, 0);
    for (int64_t i = 0; i < SAMPLES && i < a->count; i++) {
        int64_t at = a->count <= SAMPLES ? i : (a->count / SAMPLES * i + i * 37) % a->count;
        int64_t row = at / a->dims[1], column = at % a->dims[1];
        double own = element(ctx, a, row, column);
        if (own != element(ctx, b, column, row))
            return false;
        tells = tells || own != (is_square ? element(ctx, b, row, column) : first);
    }
    return tells;
}

typedef struct candidate {
    oo_value *value;
    struct candidate *earlier;
} candidate;

/* Layers that are clones of one another are equal too, but they all lie the same way round, and
 * only what an exporter folded has lost its name. */
static bool find_transposed(search *s, oo_value *value)
{
    oo_ctx *ctx = oo_arena_ctx(s->arena);
    const oo_tensor *matrix = value->initializer;
    if (!matrix || matrix->rank != 2 || matrix->count < SMALLEST_TWIN || !oo_can_peek(ctx, matrix))
        return false;
    double key[KEY_SAMPLES + 1] = {[KEY_SAMPLES] = (double)matrix->count};
    int64_t shorter = matrix->dims[0] < matrix->dims[1] ? matrix->dims[0] : matrix->dims[1];
    for (int i = 0; i < KEY_SAMPLES; i++) {
        int64_t at = (shorter - 1) * i / (KEY_SAMPLES - 1);
        key[i] = element(ctx, matrix, at, at);
    }
    void **slot = oo_map_slot(&s->by_diagonal, key, sizeof key);
    if (!oo_has_made_up_name(value)) {
        candidate entry = {value, *slot};
        *slot = oo_memdup(s->arena, &entry, sizeof entry);
        return false;
    }
    const candidate *named = *slot;
    if (!named || named->earlier || named->value->initializer->dtype != matrix->dtype ||
        !is_transpose_of(ctx, named->value->initializer, matrix))
        return false;
    OO_PUSH(s->arena, &s->ties, (oo_tie){named->value, value, true});
    return true;
}

/* Each call of a shared layer gets a transposed matrix of its own. */
static void find_refolded(search *s, oo_value *value)
{
    oo_module_tensors sources = oo_folded_from(s->module, value);
    if (sources.count != 1 || !value->initializer)
        return;
    void **slot = oo_map_pointer_slot(&s->by_source, sources.items[0]);
    oo_value *first = *slot;
    if (!first)
        *slot = value;
    else if (oo_tensor_equal(oo_arena_ctx(s->arena), first->initializer, value->initializer) &&
             !oo_is_uniform(oo_arena_ctx(s->arena), value->initializer))
        OO_PUSH(s->arena, &s->ties, (oo_tie){first, value, false});
}

static bool find_declared(search *s, oo_value *value)
{
    const char *how = value->input ? oo_notes_get(value->input->notes, OO_TIED_KEY) : NULL;
    oo_value *original =
        how && value->input->target ? oo_map_get_name(&s->by_name, value->input->target) : NULL;
    if (original && original != value)
        OO_PUSH(s->arena, &s->ties, (oo_tie){original, value, oo_same_text(how, "transposed")});
    return original != NULL;
}

oo_ties oo_find_ties(oo_arena *arena, const oo_module *module, oo_values weights)
{
    search s = {arena, module, {.arena = arena}, {.arena = arena}, {.arena = arena}, {0}};
    oo_values made_up = {0};
    for (int i = 0; i < weights.count; i++)
        *oo_map_name_slot(&s.by_name, weights.items[i]->name) = weights.items[i];
    for (int i = 0; i < weights.count; i++) {
        if (find_declared(&s, weights.items[i]))
            continue;
        if (oo_has_made_up_name(weights.items[i]))
            OO_PUSH(arena, &made_up, weights.items[i]);
        else
            find_transposed(&s, weights.items[i]);
    }
    for (int i = 0; i < made_up.count; i++)
        if (!find_transposed(&s, made_up.items[i]))
            find_refolded(&s, made_up.items[i]);
    return s.ties;
}

void oo_declare_tie(oo_tie tie)
{
    oo_info *input = tie.copy->input;
    input->target = tie.original->name;
    input->notes = oo_notes_with(oo_graph_ctx(tie.copy->graph), input->notes, OO_TIED_KEY,
                                 tie.transposed ? "transposed" : "same");
}

void oo_undeclare_tie(oo_value *copy)
{
    if (!copy->input || !oo_notes_get(copy->input->notes, OO_TIED_KEY))
        return;
    copy->input->target = NULL;
    copy->input->notes =
        oo_notes_with(oo_graph_ctx(copy->graph), copy->input->notes, OO_TIED_KEY, NULL);
}
