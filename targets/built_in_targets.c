#include "targets/built_in_targets.h"

#include <string.h>

static const char folder[] = "targets/", ending[] = ".target";

static const struct {
    const char *path;
    const unsigned char *text;
} descriptions[] = {
#include "generated/targets.inc"
};

const char *oo_built_in_target_text(const char *name)
{
    size_t size = strlen(name);
    for (int i = 0; i < OO_COUNT(descriptions); i++) {
        const char *own = descriptions[i].path + strlen(folder);
        if (strncmp(own, name, size) == 0 && (!own[size] || strcmp(own + size, ending) == 0))
            return (const char *)descriptions[i].text;
    }
    return NULL;
}

oo_names oo_built_in_target_names(oo_arena *arena)
{
    oo_names names = {0};
    for (int i = 0; i < OO_COUNT(descriptions); i++) {
        const char *own = descriptions[i].path + strlen(folder);
        const char *name = oo_memdup(arena, own, strlen(own) - strlen(ending));
        if (!strchr(name, '/') && strcmp(name, "default") != 0)
            OO_PUSH(arena, &names, name);
    }
    return names;
}

oo_names oo_built_in_targets_with(oo_arena *arena, oo_quirk quirk)
{
    const char *entry = oo_format(arena, "\n  has %s", oo_quirk_names[quirk]);
    oo_names all = oo_built_in_target_names(arena), found = {0};
    for (int i = 0; i < all.count; i++)
        if (strstr(oo_built_in_target_text(all.items[i]), entry))
            OO_PUSH(arena, &found, all.items[i]);
    return found;
}
