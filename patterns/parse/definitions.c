#include "patterns/parse/definitions.h"

typedef struct {
    const oo_definition *definition;
    int place;
} entry;

const oo_definition *oo_find_definition(oo_visible visible, oo_token name)
{
    static const oo_definition none = {0};
    const entry *found = oo_map_get(&visible.definitions->by_name, name.start, name.length);
    return found && found->place < visible.count ? found->definition : &none;
}

void oo_add_definition(const oo_lexer *lexer, oo_token at, oo_visible *visible,
                       const oo_definition *definition)
{
    oo_arena *arena = lexer->ctx->arena;
    oo_definitions *all = visible->definitions;
    void **slot = oo_map_name_slot(&all->by_name, definition->name);
    if (*slot && ((const entry *)*slot)->definition != definition)
        oo_lex_fail(lexer, at, "%s is defined twice", definition->name);
    if (*slot) /* two imports have led to it */
        return;
    *slot = oo_memdup(arena, &(entry){definition, all->in_order.count}, sizeof(entry));
    OO_PUSH(arena, &all->in_order, definition);
    visible->count = all->in_order.count;
}
