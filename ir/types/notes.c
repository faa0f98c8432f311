#include "ir/types/notes.h"

#include "base/strings.h"

const char *oo_notes_get(const oo_notes *notes, const char *key)
{
    for (int i = 0; notes && i < notes->property_count; i++)
        if (oo_same_text(notes->properties[i].key, key))
            return notes->properties[i].value ? notes->properties[i].value : "";
    return NULL;
}

const oo_notes *oo_notes_with(oo_ctx *ctx, const oo_notes *notes, const char *key,
                              const char *value)
{
    oo_notes *copy = OO_NEW(ctx->arena, oo_notes);
    if (notes)
        *copy = *notes;
    oo_property *properties = OO_NEW_ARRAY(ctx->arena, oo_property, copy->property_count + 1);
    int count = 0;
    for (int i = 0; i < copy->property_count; i++) {
        if (!oo_same_text(copy->properties[i].key, key)) {
            properties[count++] = copy->properties[i];
        } else if (value) {
            properties[count++] = (oo_property){key, value};
            value = NULL;
        }
    }
    if (value)
        properties[count++] = (oo_property){key, value};
    copy->properties = properties;
    copy->property_count = count;
    return count || copy->doc || copy->opaque.size ? copy : NULL;
}
