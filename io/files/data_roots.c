#include "io/files/data_roots.h"

#include "base/strings.h"
#include "io/files/path.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40
};

/* Where a symbolic link leads in one step; NULL if the entry is none. */
static const char *follow_link(oo_arena *arena, const char *entry)
{
    char target[PATH_MAX];
    ssize_t length = readlink(entry, target, sizeof target - 1);
    if (length < 0)
        return NULL;
    target[length] = '\0';
    return oo_path_entry(
        arena,
        *target == '/' ? target : oo_format(arena, "%s/%s", oo_path_folder(arena, entry), target));
}

/* The Hugging Face cache links each file to CACHE/models--ORG--NAME/blobs, and from there some of
 * them on to CACHE/blobs, which its repositories share. */
static void add_cache_folders(oo_arena *arena, oo_data_roots *roots, const char *folder)
{
    const char *repository = oo_path_folder(arena, folder);
    if (strcmp(oo_path_name(folder), "blobs") != 0 ||
        !oo_glob_matches("?*--?*", oo_path_name(repository)))
        return;
    const char *shared = oo_format(arena, "%s/blobs", oo_path_folder(arena, repository));
    OO_PUSH(arena, &roots->linked_folders, folder);
    OO_PUSH(arena, &roots->linked_folders, shared);
}

oo_data_roots oo_find_data_roots(oo_arena *arena, const char *folder, const char *owner)
{
    oo_data_roots roots = {.folder = folder ? oo_path_resolved(arena, folder) : NULL};
    const char *entry = owner ? oo_path_entry(arena, owner) : NULL;
    for (int links = 0; entry && links < MOST_LINKS; links++) {
        const char *holder = oo_path_folder(arena, entry);
        if (links > 0)
            add_cache_folders(arena, &roots, holder);
        entry = follow_link(arena, entry);
        if (!entry)
            OO_PUSH(arena, &roots.linked_folders, holder);
    }
    return roots;
}

static bool lies_inside(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

bool oo_roots_contain(const oo_data_roots *roots, const char *resolved)
{
    for (int i = 0; i < roots->linked_folders.count; i++)
        if (lies_inside(resolved, roots->linked_folders.items[i]))
            return true;
    return roots->folder && lies_inside(resolved, roots->folder);
}
