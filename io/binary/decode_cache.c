#include "io/binary/decode_cache.h"

#include <string.h>

enum {
    SLOT_BITS = 9,
    SAMPLES = 4
};

typedef struct {
    oo_buffer bytes;
    const void *meaning;
} entry;

struct oo_memo {
    oo_arena *arena;
    entry entries[1 << SLOT_BITS];
};

oo_memo *oo_memo_new(oo_arena *arena)
{
    oo_memo *memo = OO_NEW(arena, oo_memo);
    memo->arena = arena;
    return memo;
}

/* A few words are enough, since a collision only costs decoding again. */
static size_t place_of(oo_bytes bytes)
{
    uint64_t hash = bytes.size;
    uint64_t word = 0;
    for (size_t i = 1; i <= SAMPLES && bytes.size >= sizeof word; i++) {
        memcpy(&word, bytes.data + (bytes.size - sizeof word) * i / SAMPLES, sizeof word);
        hash = (hash ^ word ^ hash >> 32) * 0x9e3779b97f4a7c15U;
    }
    return hash >> (64 - SLOT_BITS);
}

const void **oo_memo_slot(oo_memo *memo, oo_bytes bytes)
{
    entry *found = &memo->entries[place_of(bytes)];
    if (found->bytes.size != bytes.size ||
        (bytes.size && memcmp(found->bytes.data, bytes.data, bytes.size) != 0)) {
        found->bytes.arena = memo->arena;
        found->bytes.size = 0;
        oo_append(&found->bytes, bytes.data, bytes.size);
        found->meaning = NULL;
    }
    return &found->meaning;
}
