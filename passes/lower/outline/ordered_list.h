/* A list that says in constant time which of two places comes first, while places move. */
#pragma once

#include <stdint.h>

/* The list is a ring, in which labels grow from the origin on, modulo 2^64. */
typedef struct oo_place {
    struct oo_place *earlier, *later;
    uint64_t label;
} oo_place;

/* The origin stands before all places. */
void oo_start_places(oo_place *origin);
/* The place must be in no list. Takes logarithmic time on average. */
void oo_place_after(oo_place *place, oo_place *anchor);
void oo_remove_place(oo_place *place);

/* Grows along the list. Two positions compare only if nothing was placed between asking them. */
static inline uint64_t oo_position(const oo_place *origin, const oo_place *place)
{
    return place->label - origin->label;
}
