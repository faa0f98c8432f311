/* The descriptions in this folder, embedded when the library is built. */
#include "targets/description.h"

#include <string.h>

static const char default_path[] = "targets/onnxruntime.target";

static const struct {
    const char *path;
    const unsigned char *text;
} descriptions[] = {
#include "generated/targets.inc"
};

const oo_target *oo_default_target(oo_ctx *ctx)
{
    for (int i = 0; i < OO_COUNT(descriptions); i++)
        if (strcmp(descriptions[i].path, default_path) == 0)
            return oo_parse_target(ctx, default_path, (const char *)descriptions[i].text);
    oo_fail(ctx, OO_ERROR_INTERNAL, "%s was not built in", default_path);
}
