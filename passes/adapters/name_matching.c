#include "passes/adapters/name_matching.h"

#include "base/strings.h"
#include "passes/adapters/layer_names.h"
#include "passes/surgery/bind_weights/stored_form.h"

#include <string.h>

void oo_refuse_saved(oo_arena *arena, const oo_peft_adapter *file, const char *name,
                     const char *why, const char *hint)
{
    oo_raise(
        oo_arena_ctx(arena),
        (oo_diagnostic){.status = OO_ERROR_PASS,
                        .message = oo_format(arena, "lora: %s in %s does not fit the model",
                                             oo_quoted(arena, name), oo_quoted(arena, file->path)),
                        .why = why,
                        .hint = hint});
}

bool oo_may_skip_saved(const oo_run *run, const char *name)
{
    bool partial = oo_option_bool(run, "partial", false);
    if (partial)
        oo_warn(run->ctx, "lora: the model has no place for %s", oo_quoted(run->scratch, name));
    return partial;
}

/* Where a file has lost a module's name, layers get the usual one, which some families lack. */
static const char *respelled(oo_arena *arena, const char *name)
{
    static const char *const pairs[][2] = {{".attn.", ".self_attn."},
                                           {".attention.attention.", ".attention.self."}};
    for (int i = 0; i < OO_COUNT(pairs); i++) {
        const char *at = strstr(name, pairs[i][0]);
        if (at)
            return oo_format(arena, "%.*s%s%s", (int)(at - name), name, pairs[i][1],
                             at + strlen(pairs[i][0]));
    }
    return name;
}

static bool fits(const char *name, const char *candidate, bool exactly)
{
    return candidate &&
           (exactly ? strcmp(name, candidate) == 0
                    : oo_ends_with_words(name, candidate) || oo_ends_with_words(candidate, name));
}

int oo_match_saved_name(oo_arena *arena, const oo_peft_adapter *file, const char *name,
                        oo_names candidates)
{
    const char *spellings[] = {name, name, respelled(arena, name)};
    int found = -1;
    for (int round = 0; round < OO_COUNT(spellings) && found < 0; round++)
        for (int i = 0; i < candidates.count; i++) {
            if (!fits(spellings[round], candidates.items[i], round == 0))
                continue;
            if (found >= 0)
                oo_refuse_saved(arena, file, name,
                                oo_format(arena, "it may mean %s or %s",
                                          oo_quoted(arena, candidates.items[found]),
                                          oo_quoted(arena, candidates.items[i])),
                                NULL);
            found = i;
        }
    return found;
}

const oo_tensor *oo_saved_tensor_as(oo_ctx *ctx, const oo_tensor *tensor, oo_dtype dtype)
{
    if (oo_float_fits_in(tensor->dtype, dtype))
        return oo_widened_tensor(ctx, tensor, dtype);
    oo_arena *scratch = oo_arena_open(ctx);
    tensor = oo_tensor_load(scratch, tensor);
    void *payload = NULL;
    const oo_tensor *rounded = oo_tensor_new(ctx->arena, dtype, oo_tensor_dims(tensor), &payload);
    for (int64_t i = 0; i < tensor->count; i++)
        oo_store_double(dtype, payload, i, oo_tensor_double(tensor, i));
    oo_arena_close(scratch);
    return rounded;
}
