#include "passes/analysis/weights/tied_weights.h"

#include "base/strings.h"
#include "ir/graph/weight_marks.h"
#include "passes/analysis/weights/masks_and_tables.h"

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

static bool is_embedding(const oo_value *matrix)
{
    OO_FOR_EACH_USE (use, matrix)
        if (use->node && use->node->op == OO_OP_Gather)
            return true;
    return false;
}

/* Originals must come first. A copy has lost its name, or is the head that goes with an embedding.
 * Where layers that are clones of one another could all be its original, none is. */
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
    const candidate *named = *slot;
    bool is_made_up = oo_has_made_up_name(value);
    if (named && !named->earlier && (is_made_up || is_embedding(named->value)) &&
        named->value->initializer->dtype == matrix->dtype &&
        is_transpose_of(ctx, named->value->initializer, matrix)) {
        OO_PUSH(s->arena, &s->ties, (oo_tie){named->value, value, true});
        return true;
    }
    if (!is_made_up)
        *slot = oo_memdup(s->arena, &(candidate){value, *slot}, sizeof(candidate));
    return false;
}

/* Each use of a shared matrix gets a folded one of its own, perhaps transposed. */
static void find_refolded(search *s, oo_value *value)
{
    oo_module_tensors sources = oo_folded_from(s->module, value);
    if (sources.count != 1 || !value->initializer)
        return;
    void **slot = oo_map_pointer_slot(&s->by_source, sources.items[0]);
    oo_value *first = *slot;
    if (!first) {
        *slot = value;
        return;
    }
    oo_ctx *ctx = oo_arena_ctx(s->arena);
    const oo_tensor *a = first->initializer, *b = value->initializer;
    if (oo_tensor_equal(ctx, a, b) && !oo_is_uniform(ctx, b))
        OO_PUSH(s->arena, &s->ties, (oo_tie){first, value, false});
    else if (a->rank == 2 && b->rank == 2 && a->dtype == b->dtype && oo_can_peek(ctx, a) &&
             oo_can_peek(ctx, b) && is_transpose_of(ctx, a, b))
        OO_PUSH(s->arena, &s->ties, (oo_tie){first, value, true});
}

static bool is_shaped_alike(const oo_value *a, const oo_value *b, bool transposed)
{
    if (oo_dtype_of(a) != oo_dtype_of(b))
        return false;
    if (!transposed)
        return oo_same_shape(a, b);
    return oo_rank(a) == 2 && oo_rank(b) == 2 && oo_static_dim(a, 0) == oo_static_dim(b, 1) &&
           oo_static_dim(a, 1) == oo_static_dim(b, 0);
}

static bool find_declared(search *s, oo_value *value)
{
    const char *how = value->input ? oo_notes_get(value->input->notes, OO_TIED_KEY) : NULL;
    oo_value *original =
        how && value->input->target ? oo_map_get_name(&s->by_name, value->input->target) : NULL;
    bool transposed = oo_same_text(how, "transposed");
    if (!original || original == value || !is_shaped_alike(original, value, transposed))
        return false;
    OO_PUSH(s->arena, &s->ties, (oo_tie){original, value, transposed});
    return true;
}

oo_ties oo_find_ties(oo_arena *arena, const oo_module *module, oo_values weights)
{
    search s = {arena, module, {.arena = arena}, {.arena = arena}, {.arena = arena}, {0}};
    oo_values embeddings = {0}, named = {0}, made_up = {0};
    for (int i = 0; i < weights.count; i++)
        *oo_map_name_slot(&s.by_name, weights.items[i]->name) = weights.items[i];
    for (int i = 0; i < weights.count; i++) {
        oo_value *value = weights.items[i];
        oo_values *group = is_embedding(value) ? &embeddings : &named;
        group = oo_has_made_up_name(value) ? &made_up : group;
        if (!find_declared(&s, value) && !oo_value_note(value, OO_ADAPTER_KEY))
            OO_PUSH(arena, group, value);
    }
    const oo_values groups[] = {embeddings, named, made_up};
    for (int k = 0; k < OO_COUNT(groups); k++)
        for (int i = 0; i < groups[k].count; i++)
            if (!find_transposed(&s, groups[k].items[i]))
                find_refolded(&s, groups[k].items[i]);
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
