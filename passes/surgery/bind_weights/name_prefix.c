#include "passes/surgery/bind_weights/name_prefix.h"

#include <string.h>

typedef struct {
    const char *prefix;
    int count;
} tally;

typedef struct {
    const tally *best, *rival;
} election;

static oo_map set_of(oo_arena *arena, oo_names names)
{
    oo_map set = {.arena = arena};
    for (int i = 0; i < names.count; i++)
        *oo_map_name_slot(&set, names.items[i]) = arena;
    return set;
}

/* Each of `longer` votes for every prefix without which it is one of `shorter`. */
static election vote(oo_arena *arena, oo_names longer, const oo_map *shorter)
{
    oo_map tallies = {.arena = arena};
    election result = {0};
    for (int i = 0; i < longer.count; i++) {
        const char *name = longer.items[i];
        for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
            if (!oo_map_get_name(shorter, dot + 1))
                continue;
            size_t size = (size_t)(dot + 1 - name);
            void **slot = oo_map_slot(&tallies, name, size);
            if (!*slot)
                *slot = oo_memdup(arena, &(tally){oo_memdup(arena, name, size), 0}, sizeof(tally));
            tally *voted = *slot;
            voted->count++;
            if (!result.best || voted == result.best || voted->count > result.best->count)
                result = (election){voted, NULL};
            else if (voted->count == result.best->count)
                result.rival = voted;
        }
    }
    return result;
}

/* What DataParallel and torch.compile put before every name. */
static const char *wrapper_prefix(oo_arena *arena, oo_names names)
{
    static const char *const wrappers[] = {"module.", "_orig_mod."};
    size_t size = 0;
    for (int k = 0; names.count && k < OO_COUNT(wrappers); k++) {
        int i = 0;
        while (i < names.count &&
               strncmp(names.items[i] + size, wrappers[k], strlen(wrappers[k])) == 0)
            i++;
        if (i == names.count) {
            size += strlen(wrappers[k]);
            k = -1;
        }
    }
    return size ? oo_memdup(arena, names.items[0], size) : "";
}

oo_prefix_change oo_find_prefix_change(oo_arena *arena, oo_named_tensors file, oo_names known)
{
    oo_map known_set = set_of(arena, known);
    oo_names offered = {0};
    for (int i = 0; i < file.count; i++) {
        if (oo_map_get_name(&known_set, file.items[i].name))
            return (oo_prefix_change){"", "", NULL};
        OO_PUSH(arena, &offered, file.items[i].name);
    }
    election removal = vote(arena, offered, &known_set);
    const char *wrapper = wrapper_prefix(arena, offered);
    for (int i = 0; i < offered.count; i++)
        offered.items[i] += strlen(wrapper);
    oo_map offered_set = set_of(arena, offered);
    election addition = vote(arena, known, &offered_set);
    if (removal.best && (!addition.best || removal.best->count >= addition.best->count))
        return (oo_prefix_change){removal.best->prefix, "",
                                  removal.rival ? removal.rival->prefix : NULL};
    if (addition.best)
        return (oo_prefix_change){wrapper, addition.best->prefix,
                                  addition.rival ? addition.rival->prefix : NULL};
    return (oo_prefix_change){"", "", NULL};
}

const char *oo_change_prefix(oo_arena *arena, oo_prefix_change change, const char *name)
{
    size_t size = strlen(change.removed);
    if (strncmp(name, change.removed, size) != 0 || (!size && !*change.added))
        return name;
    return oo_format(arena, "%s%s", change.added, name + size);
}
