/* Operators on text. */
#include "ir/infer/shape_rule.h"

static void normalizer(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    if (shape.count > 0)
        shape.at[shape.count - 1] = NULL;
    oo_yield_dtype(site, 0, OO_STRING);
    oo_yield(site, 0, &shape);
}

static void split(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_yield(site, 1, &shape);
    oo_dims_push(&shape, NULL);
    oo_yield(site, 0, &shape);
}

static void tf_idf(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_ints indexes = oo_get_ints(site->node, "ngram_indexes");
    int64_t last = -1;
    for (int i = 0; i < indexes.count; i++)
        last = indexes.items[i] > last ? indexes.items[i] : last;
    if (shape.count < 1)
        return;
    shape.at[shape.count - 1] = oo_dim_affine(site->ctx, oo_dim_constant(site->ctx, last), 1, 1);
    oo_yield(site, 0, &shape);
}

const oo_operator oo_operator_StringNormalizer = {
    OO_STANDARD(StringNormalizer),
    .infer = normalizer,
};

const oo_operator oo_operator_StringSplit = {OO_STANDARD(StringSplit), .infer = split};

const oo_operator oo_operator_TfIdfVectorizer = {OO_STANDARD(TfIdfVectorizer), .infer = tf_idf};
