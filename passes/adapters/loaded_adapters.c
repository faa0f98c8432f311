#include "passes/adapters/loaded_adapters.h"

#include "base/strings.h"
#include "io/files/path.h"
#include "passes/adapters/layer_names.h"
#include "passes/adapters/name_matching.h"
#include "passes/adapters/packed_names.h"

#include <inttypes.h>

oo_peft_adapter oo_read_adapter_file(const oo_run *run)
{
    static const char *const decided[] = {"rank", "on", "seed", "split"};
    for (int i = 0; i < OO_COUNT(decided); i++)
        if (oo_argument_at(run, decided[i], 0))
            oo_fail(run->ctx, OO_ERROR_USAGE,
                    "lora: %s= does not go with file=, which decides that", decided[i]);
    const char *path = oo_option_text(run, "file", NULL);
    if (oo_path_ends_with(path, ".onnx_adapter"))
        oo_fail(run->ctx, OO_ERROR_USAGE,
                "lora: file= takes PEFT's format; an .onnx_adapter names no layers and no scale");
    return oo_read_peft(run->scratch, path, oo_option_number(run, "alpha", 0));
}

typedef struct {
    oo_arena *arena;
    const oo_peft_adapter *file;
    oo_adapter_plan places; /* each layer, and then its parts; filled as the file is matched */
    oo_names names;
} matching;

static void add_place(matching *m, const oo_layer *layer, int part, const char *name)
{
    OO_PUSH(m->arena, &m->places, (oo_planned_adapter){layer, part, .name = name});
    OO_PUSH(m->arena, &m->names, name);
}

static oo_planned_adapter *place_named(const matching *m, const char *name)
{
    int at = oo_match_saved_name(m->arena, m->file, name, m->names);
    return at >= 0 && at < m->places.count ? &m->places.items[at] : NULL;
}

static bool overlaps(const oo_planned_adapter *first, const oo_planned_adapter *second)
{
    return first->layer == second->layer &&
           (first == second || first->part == OO_WHOLE_LAYER || second->part == OO_WHOLE_LAYER);
}

static void fill(matching *m, oo_planned_adapter *place, oo_peft_layer pair)
{
    oo_arena *arena = m->arena;
    for (int i = 0; i < m->places.count; i++)
        if (m->places.items[i].a && overlaps(place, &m->places.items[i]))
            oo_refuse_saved(arena, m->file, pair.layer,
                            oo_format(arena, "%s means the same layer",
                                      oo_quoted(arena, m->places.items[i].name)),
                            NULL);
    int64_t in = place->layer->readers.items[0].in, out = oo_planned_outputs(place);
    if (!place->layer->obstacle && (pair.a->dims[1] != in || pair.b->dims[0] != out))
        oo_refuse_saved(arena, m->file, pair.layer,
                        oo_format(arena,
                                  "it maps %" PRId64 " features to %" PRId64
                                  ", and the model's layer %" PRId64 " to %" PRId64,
                                  pair.a->dims[1], pair.b->dims[0], in, out),
                        NULL);
    oo_dtype dtype = oo_adapter_dtype(place->layer);
    place->name = pair.layer; /* the file knows best what PEFT calls it */
    place->alpha = pair.alpha;
    place->a = oo_saved_tensor_as(oo_arena_ctx(arena), pair.a, dtype);
    place->b = oo_saved_tensor_as(oo_arena_ctx(arena), pair.b, dtype);
}

static const oo_tensor *rows_of(oo_ctx *ctx, const oo_tensor *matrix, int64_t first, int64_t count)
{
    void *payload = NULL;
    const oo_tensor *rows =
        oo_tensor_new(ctx->arena, matrix->dtype, OO_INTS(count, matrix->dims[1]), &payload);
    oo_tensor_read(ctx, matrix, oo_payload_size(matrix->dtype, first * matrix->dims[1]), rows->size,
                   payload);
    return rows;
}

/* An exporter may have cut a module's packed layer into several. Each gets its rows of B. */
static bool fill_pieces(matching *m, oo_peft_layer pair)
{
    oo_names names = oo_pieces_of_layer(m->arena, pair.layer);
    oo_planned_adapter *places[OO_MOST_PARTS];
    int64_t rows = 0;
    for (int i = 0; i < names.count; i++) {
        places[i] = place_named(m, names.items[i]);
        if (!places[i] || places[i]->layer->obstacle)
            return false;
        rows += oo_planned_outputs(places[i]);
    }
    if (!names.count || rows != pair.b->dims[0])
        return false;
    for (int64_t i = 0, done = 0; i < names.count; done += oo_planned_outputs(places[i++])) {
        const oo_tensor *b =
            rows_of(oo_arena_ctx(m->arena), pair.b, done, oo_planned_outputs(places[i]));
        fill(m, places[i], (oo_peft_layer){names.items[i], pair.a, b, pair.alpha});
    }
    return true;
}

static void match(const oo_run *run, matching *m, oo_peft_layer pair)
{
    oo_planned_adapter *place = place_named(m, pair.layer);
    if (place) {
        fill(m, place, pair);
    } else if (!fill_pieces(m, pair) && !oo_may_skip_saved(run, pair.layer)) {
        const char *nearest = oo_nearest(m->arena, pair.layer, m->names.items, m->names.count);
        oo_refuse_saved(m->arena, m->file, pair.layer,
                        oo_format(m->arena, "no linear layer has that name%s%s",
                                  nearest ? "; the nearest are " : "", nearest ? nearest : ""),
                        "say partial=true if that layer was not exported");
    }
}

oo_adapter_plan oo_plan_loaded_adapters(const oo_run *run, const oo_peft_adapter *file,
                                        oo_layers layers)
{
    matching m = {.arena = run->scratch, .file = file};
    for (int i = 0; i < layers.count; i++) {
        const oo_layer *layer = layers.items[i];
        add_place(&m, layer, OO_WHOLE_LAYER, layer->name);
        for (int k = 0; k < layer->part_count; k++)
            add_place(&m, layer, k, oo_name_of_part(m.arena, layer, k));
    }
    for (int i = 0; i < file->layers.count; i++)
        match(run, &m, file->layers.items[i]);
    oo_adapter_plan plan = {0};
    for (int i = 0; i < m.places.count; i++)
        if (m.places.items[i].a)
            OO_PUSH(m.arena, &plan, m.places.items[i]);
    if (!plan.count)
        oo_refuse_saved(m.arena, file, file->layers.items[0].layer,
                        "nor does any other layer of the file", NULL);
    return plan;
}
