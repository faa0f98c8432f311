#include "io/weights/lost_tensors.h"

#include "base/json.h"
#include "base/map.h"
#include "base/strings.h"
#include "io/files/input_files.h"

void oo_require_nothing_lost(oo_ctx *ctx, const char *path, oo_named_tensors kept, bool may_change,
                             const char *why, const char *hint)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    oo_protect_inputs(ctx, path, &status, OO_FILE_WEIGHTS, NULL);
    oo_arena *arena = oo_arena_open(ctx);
    oo_map by_name = {.arena = arena};
    for (int i = 0; i < kept.count; i++)
        *oo_map_name_slot(&by_name, oo_json_spelling(arena, kept.items[i].name)) = &kept.items[i];
    oo_named_tensors old = oo_read_safetensors(ctx, path);
    for (int i = 0; i < old.count; i++) {
        const oo_named_tensor *heir = oo_map_get_name(&by_name, old.items[i].name);
        if (!heir || !(may_change || oo_tensor_equal(ctx, heir->tensor, old.items[i].tensor)))
            oo_raise(ctx, (oo_diagnostic){
                              .status = OO_ERROR_PASS,
                              .message = oo_format(arena, "replacing %s would lose its tensor %s",
                                                   oo_quoted(arena, path),
                                                   oo_quoted(arena, old.items[i].name)),
                              .why = why,
                              .hint = hint,
                          });
    }
    oo_arena_close(arena);
}
