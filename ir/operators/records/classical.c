/* The operators of ai.onnx.ml. Most take rows of features, [N,C], or a single row, [C]. */
#include "ir/infer/shape_rule.h"

static const oo_dim *row_count(const oo_site *site)
{
    return oo_rank(oo_input(site->node, 0)) == 1 ? oo_dim_constant(site->ctx, 1)
                                                 : oo_input_dim(site, 0, 0);
}

static const oo_dim *either_count(const oo_site *site, const char *strings, const char *ints)
{
    int count = oo_attr_count(site, strings);
    return oo_dim_constant(site->ctx, count ? count : oo_attr_count(site, ints));
}

static oo_dtype label_dtype(const oo_site *site)
{
    return oo_attr_count(site, "classlabels_strings") ? OO_STRING : OO_INT64;
}

static void classifier(oo_site *site)
{
    oo_op op = site->node->op;
    const oo_dim *classes = either_count(site, "classlabels_strings",
                                         op == OO_OP_TreeEnsembleClassifier ? "classlabels_int64s"
                                                                            : "classlabels_ints");
    if (op == OO_OP_LinearClassifier) {
        /* One row of coefficients scores two classes. */
        int rows = oo_attr_count(site, "intercepts");
        if (rows != 1 || !oo_dim_is(classes, 2))
            classes = rows ? oo_dim_constant(site->ctx, rows) : NULL;
    } else if (op == OO_OP_SVMClassifier) {
        classes = NULL; /* one score for each class or for each pair, as the runtime sees fit */
    }
    oo_yield_dtype(site, 0, label_dtype(site));
    oo_yield(site, 0, OO_DIMS(row_count(site)));
    oo_yield(site, 1, OO_DIMS(row_count(site), classes));
}

static void regressor(oo_site *site)
{
    oo_op op = site->node->op;
    const oo_dim *targets =
        op == OO_OP_SVMRegressor
            ? oo_dim_constant(site->ctx, 1)
            : oo_attr_dim(site, op == OO_OP_LinearRegressor ? "targets" : "n_targets");
    oo_yield(site, 0, OO_DIMS(row_count(site), targets));
}

static void array_feature_extractor(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0), indices = oo_input_shape(site, 1);
    /* For a single row, some runtimes add an axis and the standard does not. */
    if (shape.count < 2)
        return;
    shape.at[shape.count - 1] = oo_dims_product(site->ctx, &indices, 0, indices.count);
    oo_yield(site, 0, &shape);
}

static void cast_map(oo_site *site)
{
    oo_yield_dtype(site, 0,
                   oo_attr_is(site->node, "cast_to", "TO_STRING")  ? OO_STRING
                   : oo_attr_is(site->node, "cast_to", "TO_INT64") ? OO_INT64
                                                                   : OO_FLOAT);
}

static void swap_labels(oo_site *site)
{
    oo_dtype from = oo_dtype_of(oo_input(site->node, 0));
    if (from != OO_UNDEFINED)
        oo_yield_dtype(site, 0, from == OO_STRING ? OO_INT64 : OO_STRING);
    oo_infer_same_shape(site);
}

static void label_encoder(oo_site *site)
{
    const oo_attr *values = oo_find_attr(site->node, "values_tensor");
    swap_labels(site);
    if (values && values->tensor)
        oo_yield_dtype(site, 0, values->tensor->dtype);
    else if (site->node->schema->since > 1)
        oo_yield_dtype(site, 0,
                       oo_find_attr(site->node, "values_strings")  ? OO_STRING
                       : oo_find_attr(site->node, "values_floats") ? OO_FLOAT
                                                                   : OO_INT64);
}

static void dict_vectorizer(oo_site *site)
{
    const oo_type *map = oo_input_type(site, 0);
    oo_yield_dtype(site, 0, map && map->element ? map->element->dtype : OO_UNDEFINED);
    oo_yield(site, 0,
             OO_DIMS(oo_dim_constant(site->ctx, 1),
                     either_count(site, "string_vocabulary", "int64_vocabulary")));
}

static void feature_vectorizer(oo_site *site)
{
    oo_ints widths = oo_get_ints(site->node, "inputdimensions");
    const oo_dim *total = widths.count ? oo_dim_constant(site->ctx, 0) : NULL;
    for (int i = 0; i < widths.count; i++)
        total = oo_dim_affine(site->ctx, total, 1, widths.items[i]);
    oo_yield(site, 0, OO_DIMS(row_count(site), total));
}

static void one_hot_encoder(oo_site *site)
{
    oo_dims shape = oo_input_shape(site, 0);
    oo_dims_push(&shape, either_count(site, "cats_strings", "cats_int64s"));
    oo_yield(site, 0, &shape);
}

static void zip_map(oo_site *site)
{
    oo_ctx *ctx = site->ctx;
    oo_type map = {.kind = OO_TYPE_MAP,
                   .dtype = label_dtype(site),
                   .rank = OO_UNRANKED,
                   .element = oo_tensor_type(ctx, OO_FLOAT, OO_UNRANKED, NULL)};
    const oo_type *element = oo_memdup(ctx->arena, &map, sizeof map);
    oo_yield_type(site, 0, oo_container_type(ctx, OO_TYPE_SEQUENCE, element));
}

const oo_operator oo_operator_ArrayFeatureExtractor = {
    OO_STANDARD(ArrayFeatureExtractor),
    .traits = OO_COMPOSITE | OO_PASSES_PROBABILITIES,
    .infer = array_feature_extractor,
};

const oo_operator oo_operator_Binarizer = {
    OO_STANDARD(Binarizer),
    .traits = OO_COMPOSITE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_CastMap = {OO_STANDARD(CastMap), .infer = cast_map};

const oo_operator oo_operator_CategoryMapper = {
    OO_STANDARD(CategoryMapper),
    .traits = OO_COMPOSITE,
    .infer = swap_labels,
};

const oo_operator oo_operator_DictVectorizer = {
    OO_STANDARD(DictVectorizer),
    .infer = dict_vectorizer,
};

const oo_operator oo_operator_FeatureVectorizer = {
    OO_STANDARD(FeatureVectorizer),
    .traits = OO_COMPOSITE,
    .infer = feature_vectorizer,
};

const oo_operator oo_operator_Imputer = {
    OO_STANDARD(Imputer),
    .traits = OO_COMPOSITE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_LabelEncoder = {
    OO_STANDARD(LabelEncoder),
    .traits = OO_COMPOSITE,
    .infer = label_encoder,
};

const oo_operator oo_operator_LinearClassifier = {
    OO_STANDARD(LinearClassifier),
    .traits = OO_COMPOSITE | OO_HOLDS_WEIGHTS,
    .infer = classifier,
};

const oo_operator oo_operator_LinearRegressor = {
    OO_STANDARD(LinearRegressor),
    .traits = OO_COMPOSITE | OO_HOLDS_WEIGHTS,
    .infer = regressor,
};

const oo_operator oo_operator_Normalizer = {
    OO_STANDARD(Normalizer),
    .traits = OO_COMPOSITE | OO_PASSES_PROBABILITIES,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_OneHotEncoder = {
    OO_STANDARD(OneHotEncoder),
    .traits = OO_COMPOSITE,
    .infer = one_hot_encoder,
};

const oo_operator oo_operator_SVMClassifier = {
    OO_STANDARD(SVMClassifier),
    .traits = OO_COMPOSITE | OO_HOLDS_WEIGHTS,
    .infer = classifier,
};

const oo_operator oo_operator_SVMRegressor = {
    OO_STANDARD(SVMRegressor),
    .traits = OO_COMPOSITE | OO_HOLDS_WEIGHTS,
    .infer = regressor,
};

const oo_operator oo_operator_Scaler = {
    OO_STANDARD(Scaler),
    .traits = OO_COMPOSITE,
    .infer = oo_infer_same_shape,
};

const oo_operator oo_operator_TreeEnsemble = {OO_STANDARD(TreeEnsemble), .infer = regressor};

const oo_operator oo_operator_TreeEnsembleClassifier = {
    OO_STANDARD(TreeEnsembleClassifier),
    .infer = classifier,
};

const oo_operator oo_operator_TreeEnsembleRegressor = {
    OO_STANDARD(TreeEnsembleRegressor),
    .infer = regressor,
};

const oo_operator oo_operator_ZipMap = {OO_STANDARD(ZipMap), .infer = zip_map};
