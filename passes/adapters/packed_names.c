#include "passes/adapters/packed_names.h"

#include "base/strings.h"
#include "passes/adapters/layer_names.h"

static const struct {
    const char *whole, *pieces[OO_MOST_PARTS + 1];
} packings[] = {{"qkv_proj", {"q_proj", "k_proj", "v_proj"}},
                {"gate_up_proj", {"gate_proj", "up_proj"}}};

oo_names oo_pieces_of_layer(oo_arena *arena, const char *layer)
{
    oo_names names = {0};
    for (int i = 0; i < OO_COUNT(packings); i++)
        for (int k = 0; oo_ends_with_words(layer, packings[i].whole) && packings[i].pieces[k]; k++)
            OO_PUSH(arena, &names, oo_with_last_word(arena, layer, packings[i].pieces[k]));
    return names;
}

static const char *whole_of(oo_arena *arena, const char *piece)
{
    for (int i = 0; i < OO_COUNT(packings); i++)
        for (int k = 0; packings[i].pieces[k]; k++)
            if (oo_ends_with_words(piece, packings[i].pieces[k]))
                return oo_with_last_word(arena, piece, packings[i].whole);
    return NULL;
}

/* Puts the matrix, times `scale`, at that row and column of a float matrix of that width. */
static void paste(oo_arena *arena, const oo_tensor *matrix, double scale, void *into, int64_t width,
                  int64_t row, int64_t column)
{
    matrix = oo_tensor_load(arena, matrix);
    for (int64_t i = 0; i < matrix->count; i++)
        oo_store_double(OO_FLOAT, into,
                        (row + i / matrix->dims[1]) * width + column + i % matrix->dims[1],
                        scale * oo_tensor_double(matrix, i));
}

static oo_peft_layer packed(oo_arena *arena, const char *whole, const oo_map *by_name)
{
    oo_names names = oo_pieces_of_layer(arena, whole);
    const oo_peft_layer *pieces[OO_MOST_PARTS];
    int64_t rank = 0, in = 0, out = 0;
    for (int i = 0; i < names.count; i++) {
        pieces[i] = oo_map_get_name(by_name, names.items[i]);
        if (!pieces[i] || (i && pieces[i]->a->dims[1] != in))
            oo_fail(oo_arena_ctx(arena), OO_ERROR_PASS,
                    "save-adapter: to be packed, %s needs a matching adapter on %s",
                    oo_quoted(arena, whole), oo_quoted(arena, names.items[i]));
        in = pieces[i]->a->dims[1];
        rank += pieces[i]->a->dims[0];
        out += pieces[i]->b->dims[0];
    }
    void *a = NULL, *b = NULL;
    oo_peft_layer joined = {whole, .alpha = (double)rank};
    joined.a = oo_tensor_new(arena, OO_FLOAT, OO_INTS(rank, in), &a);
    joined.b = oo_tensor_new(arena, OO_FLOAT, OO_INTS(out, rank), &b);
    for (int64_t i = 0, row = 0, column = 0; i < names.count; i++) {
        const oo_peft_layer *piece = pieces[i];
        paste(arena, piece->a, 1, a, in, column, 0);
        paste(arena, piece->b, piece->alpha / (double)piece->a->dims[0], b, rank, row, column);
        row += piece->b->dims[0];
        column += piece->a->dims[0];
    }
    return joined;
}

void oo_pack_adapters(oo_arena *arena, oo_peft_adapter *file)
{
    oo_peft_adapter result = {file->path, .others = file->others};
    oo_map by_name = {.arena = arena}, done = {.arena = arena};
    for (int i = 0; i < file->layers.count; i++)
        *oo_map_name_slot(&by_name, file->layers.items[i].layer) = &file->layers.items[i];
    for (int i = 0; i < file->layers.count; i++) {
        const char *whole = whole_of(arena, file->layers.items[i].layer);
        if (!whole) {
            OO_PUSH(arena, &result.layers, file->layers.items[i]);
        } else if (!oo_map_get_name(&done, whole)) {
            *oo_map_name_slot(&done, whole) = arena;
            OO_PUSH(arena, &result.layers, packed(arena, whole, &by_name));
        }
    }
    *file = result;
}
