#include "ir/infer/sizes.h"

#include "ir/graph/value_queries.h"

struct oo_sizes {
    oo_map assumed[OO_ASSUMPTION_COUNT]; /* by name */
    bool assumed_of_all[OO_ASSUMPTION_COUNT];
    oo_map forced;  /* by atom: the simpler size that it equals */
    oo_map settled; /* by size: earlier answers of oo_settled_size */
    bool any_assumed, any_forced, keeps_forced;
};

static struct oo_sizes *sizes_to_change(oo_model *model)
{
    oo_map empty = {.arena = model->ctx->arena};
    if (!model->sizes) {
        model->sizes = OO_NEW(model->ctx->arena, struct oo_sizes);
        *model->sizes = (struct oo_sizes){.assumed = {empty, empty}, .forced = empty};
    }
    model->sizes->settled = empty;
    return model->sizes;
}

void oo_assume(oo_model *model, oo_assumption what, const char *name)
{
    struct oo_sizes *sizes = sizes_to_change(model);
    if (name)
        *oo_map_name_slot(&sizes->assumed[what], name) = sizes;
    else
        sizes->assumed_of_all[what] = true;
    sizes->any_assumed = true;
    oo_invalidate_inference(model);
}

bool oo_assumes(const oo_model *model, oo_assumption what, const char *name)
{
    const struct oo_sizes *sizes = model->sizes;
    return sizes &&
           (sizes->assumed_of_all[what] || (name && oo_map_get_name(&sizes->assumed[what], name)));
}

bool oo_is_never_empty(const oo_value *value)
{
    const oo_model *model = value->graph->model;
    bool proven = oo_rank(value) >= 0;
    for (int i = 0; proven && i < oo_rank(value); i++)
        proven = oo_dim_at_least(model->ctx, oo_dim_of(value, i), 1);
    return proven || (oo_static_count(value) != 0 && oo_assumes(model, OO_ASSUME_NONZERO, NULL));
}

static const oo_dim *settle(const oo_model *model, const oo_dim *size)
{
    const oo_dim_parts *parts = oo_dim_view(size);
    const oo_dim *fresh = size;
    if (parts->left) {
        const oo_dim *left = oo_settled_size(model, parts->left);
        const oo_dim *right = oo_settled_size(model, parts->right);
        if (left != parts->left || right != parts->right)
            fresh = oo_dim_combine(model->ctx, parts->kind, left, right);
    } else if (parts->kind == OO_DIM_SYMBOL && oo_assumes(model, OO_ASSUME_NONZERO, parts->name)) {
        fresh = oo_dim_nonzero(model->ctx, size);
    }
    const oo_dim *simpler = fresh ? oo_map_get_pointer(&model->sizes->forced, fresh) : size;
    return !fresh ? size : simpler ? oo_settled_size(model, simpler) : fresh;
}

const oo_dim *oo_settled_size(const oo_model *model, const oo_dim *size)
{
    struct oo_sizes *sizes = model->sizes;
    if (!sizes || !(sizes->any_assumed || sizes->any_forced) || !size ||
        oo_dim_is_constant(size, NULL))
        return size;
    void **slot = oo_map_pointer_slot(&sizes->settled, size);
    if (!*slot) {
        *slot = (void *)size; /* the answer, should the records lead back here */
        *slot = (void *)settle(model, size);
    }
    return *slot;
}

void oo_settle_size(oo_model *model, const oo_dim *atom, const oo_dim *simpler)
{
    struct oo_sizes *sizes = sizes_to_change(model);
    *oo_map_pointer_slot(&sizes->forced, atom) = (void *)simpler;
    sizes->any_forced = true;
}

void oo_forget_forced_sizes(oo_model *model)
{
    if (!model->sizes || !model->sizes->any_forced)
        return;
    if (model->sizes->keeps_forced) {
        model->sizes->keeps_forced = false;
        return;
    }
    struct oo_sizes *sizes = sizes_to_change(model);
    sizes->forced = (oo_map){.arena = model->ctx->arena};
    sizes->any_forced = false;
    oo_invalidate_inference(model);
}

void oo_keep_forced_sizes(oo_model *model)
{
    if (model->sizes)
        model->sizes->keeps_forced = model->sizes->any_forced;
}
