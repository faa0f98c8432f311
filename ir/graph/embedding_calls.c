#include "ir/graph/embedding_calls.h"

#include <stdlib.h>
#include <string.h>

/* What follows the first `mark` in the text; NULL if there is none, and for NULL. */
static const char *after(const char *text, const char *mark)
{
    const char *found = text ? strstr(text, mark) : NULL;
    return found ? found + strlen(mark) : NULL;
}

/* The call ends: aten.embedding.default](args = (%p_weight, %ids, 0, True), kwargs = {}) */
oo_embedding_call oo_embedding_call_of(const oo_node *node)
{
    const oo_embedding_call defaults = {.padding_row = -1};
    const char *call = node->op == OO_OP_Gather ? oo_notes_get(node->notes, OO_CALL_KEY) : NULL;
    if (!call)
        return defaults;
    /* embedding_bag.padding_idx](args = (%p_weight, %ids, %offsets, True, ... */
    const char *bag = after(call, "target=torch.ops.aten.embedding_bag.");
    const char *flag = after(after(after(after(bag, "%"), "%"), "%"), ", ");
    if (flag)
        return (oo_embedding_call){-1, strncmp(flag, "True", strlen("True")) == 0, true};
    const char *arguments = after(after(call, "target=torch.ops.aten.embedding."), "(args = (");
    const char *indices = after(after(arguments, "%"), "%");
    const char *rest = indices ? indices + strcspn(indices, " ,)]}") : "";
    if (*rest != ',')
        return defaults;
    char *end = NULL;
    int64_t row = strtoll(rest + 1, &end, 10);
    return end == rest + 1
               ? defaults
               : (oo_embedding_call){row, strncmp(end, ", True", strlen(", True")) == 0, false};
}

bool oo_has_embedding_settings(const oo_node *node)
{
    oo_embedding_call call = oo_embedding_call_of(node);
    return call.padding_row >= 0 || call.scales_by_frequency;
}
