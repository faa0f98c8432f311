/* What is particular to the runtime that a model is written for. Code asks here, and so names no
 * runtime. The descriptions, with the reason for each entry, are in targets/. */
#pragma once

#include "base/map.h"
#include "ir/operators/schema.h"

/* Faults and limits that can be worked around. Each is false in plain mathematics. */
#define OO_QUIRKS(X)                                                                               \
    X(attention_masks_lowest_float)                                                                \
    X(attention_lone_query_sees_all_keys)                                                          \
    X(attention_mask_needs_all_rows)                                                               \
    X(attention_refuses_empty_input)                                                               \
    X(attention_shared_keys_need_one_mask)                                                         \
    X(average_pool_19_miscounts_unequal_pads)                                                      \
    X(batch_norm_overwrites_statistics)                                                            \
    X(conv_hangs_without_channels)                                                                 \
    X(defaults_cannot_be_fed)                                                                      \
    X(empty_reduction_ignores_negative_axes)                                                       \
    X(empty_sum_ignores_noop)                                                                      \
    X(lstm_aborts_on_empty_batch)                                                                  \
    X(matmul_cannot_broadcast_to_empty_batch)                                                      \
    X(max_pool_is_slower_with_indices)                                                             \
    X(maximum_stops_at_lowest_float)                                                               \
    X(nodes_are_named_after_values)                                                                \
    X(open_types_are_checked_at_load)                                                              \
    X(optional_refuses_constant)                                                                   \
    X(pool_refuses_empty_image)                                                                    \
    X(quantized_weights_expand_early)                                                              \
    X(reductions_need_constant_axes)                                                               \
    X(resize_copies_if_shape_stays)                                                                \
    X(resize_needs_images)                                                                         \
    X(scan_confuses_equal_states)                                                                  \
    X(scan_outputs_cannot_be_read)                                                                 \
    X(scatter_elements_lacks_16_bit_reductions)                                                    \
    X(scatter_nd_races_on_repeated_indices)                                                        \
    X(shape_runs_late)                                                                             \
    X(sizes_are_symbols)                                                                           \
    X(types_must_be_declared)

/* Thresholds between forms that compute the same, each with the value that gives the plain form. */
#define OO_TUNINGS(X)                                                                              \
    X(conv_gradient_fewest_gathered_channels, INT64_MAX)                                           \
    X(conv_gradient_most_flipped_weights, 0)                                                       \
    X(conv_gradient_most_unrolled_taps, 0)                                                         \
    X(max_pool_gradient_most_scatters, 1)                                                          \
    X(reordering_shortest_gathered_row, 0)

/* Occasions on which the user is told of a fault, because no graph avoids it. */
#define OO_OCCASIONS(X) X(float16_input_with_default)

#define OO_QUIRK_ID(name) OO_QUIRK_##name,
#define OO_TUNING_ID(name, plain) OO_TUNING_##name,
#define OO_OCCASION_ID(name) OO_OCCASION_##name,
typedef enum {
    OO_QUIRKS(OO_QUIRK_ID) OO_QUIRK_COUNT
} oo_quirk;
typedef enum {
    OO_TUNINGS(OO_TUNING_ID) OO_TUNING_COUNT
} oo_tuning;
typedef enum {
    OO_OCCASIONS(OO_OCCASION_ID) OO_OCCASION_COUNT
} oo_occasion;

/* As descriptions and rules spell them. */
extern const char *const oo_quirk_names[OO_QUIRK_COUNT];
extern const char *const oo_tuning_names[OO_TUNING_COUNT];
extern const char *const oo_occasion_names[OO_OCCASION_COUNT];

/* What a node of some operator must be like for one entry of a description to hold of it. */
typedef struct oo_support {
    uint32_t dtypes; /* the bit 1 << dtype for each; that of OO_UNDEFINED stands for unknown ones */
    int64_t first_opset, last_opset;
    const char *dtype_source, *opset_source; /* those conditions as they were written */
    const struct oo_rule_text *pattern;      /* the other conditions; NULL if there are none */
    const char *reason;                      /* of a gap */
    const struct oo_support *alternative;
} oo_support;

/* The entries `supports`, `lacks` and `prefers` of one operator. */
typedef struct {
    const oo_support *ways, *gaps, *preferences;
} oo_operator_support;

typedef struct oo_target {
    const char *name, *release;
    bool is_chosen;         /* by the user, so that results must suit it */
    const char *rule_group; /* that has its rewrites */
    int64_t first_opset, last_opset, newest_ir_version;

    /* Without any `supports`, every standard operator is supported. */
    bool lists_operators;
    oo_operator_support standard[OO_OP_COUNT];
    oo_map others; /* by oo_full_name */

    bool quirks[OO_QUIRK_COUNT];
    int64_t tunings[OO_TUNING_COUNT];
    const char *advice[OO_OCCASION_COUNT];
} oo_target;

bool oo_support_takes_dtype(const oo_support *entry, oo_dtype dtype);
bool oo_support_takes_opset(const oo_support *entry, int64_t opset);

/* What a description that says nothing gives. It serves a context that has no target. */
extern const oo_target oo_plain_target;

/* Whether a new node should compute in that element type. Conditions on anything else are left to
 * `legalize`, and what the standard allows is not asked. */
bool oo_target_supports(const oo_ctx *ctx, oo_op op, oo_dtype dtype, int64_t opset);
/* By its `prefers` entries alone. */
bool oo_target_prefers(const oo_ctx *ctx, oo_op op, oo_dtype dtype, int64_t opset);
bool oo_target_has(const oo_ctx *ctx, oo_quirk quirk);
int64_t oo_target_tuning(const oo_ctx *ctx, oo_tuning tuning);
/* NULL if it has none. */
const char *oo_target_advice(const oo_ctx *ctx, oo_occasion occasion);
