#include "passes/lower/outline/ordered_list.h"

void oo_start_places(oo_place *origin)
{
    *origin = (oo_place){origin, origin, 0};
}

/* Dietz and Sleator's relabelling: spread out the shortest run that is not crowded. */
void oo_place_after(oo_place *place, oo_place *anchor)
{
    uint64_t count = 1;
    const oo_place *end = anchor->later;
    for (; end != anchor && end->label - anchor->label <= count * count; count++)
        end = end->later;
    uint64_t step = (end == anchor ? UINT64_MAX : end->label - anchor->label) / (count + 1);

    *place = (oo_place){.earlier = anchor, .later = anchor->later};
    place->later->earlier = place;
    anchor->later = place;
    for (; place != end; place = place->later)
        place->label = place->earlier->label + step;
}

void oo_remove_place(oo_place *place)
{
    place->earlier->later = place->later;
    place->later->earlier = place->earlier;
}
