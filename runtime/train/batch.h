/* What a batch must hold, and what the trainer adds to it. */
#pragma once

#include "io/weights/safetensors.h"
#include "runtime/train/origin.h"

typedef struct oo_feeding oo_feeding;

/* Lives as long as the context. `rate` may be NULL. */
oo_feeding *oo_plan_feeding(const oo_origin *origin, const oo_value *rate);
/* These are those of trainer.h. */
oo_values oo_data_inputs(const oo_feeding *feeding);
bool oo_needs_input(const oo_feeding *feeding, const oo_value *value);
const oo_value *oo_mask_of(const oo_feeding *feeding, const oo_value *tokens);
void oo_check_batch(oo_arena *arena, const oo_feeding *feeding, oo_named_tensors batch);
void oo_check_elements(const oo_feeding *feeding, const oo_value *value, const char *label,
                       const oo_tensor *array);

/* Checks the batch, and gives an array for each of the `needed` inputs, a map of names, that has no
 * default or is in the batch. */
oo_named_tensors oo_complete_batch(oo_arena *arena, const oo_feeding *feeding,
                                   oo_named_tensors batch, const oo_map *needed);
/* Those that count in the loss; negative if that has no class labels. */
int64_t oo_count_labels(const oo_feeding *feeding, oo_named_tensors batch);
/* "x" (float[8,3]) */
const char *oo_describe_array(oo_arena *arena, oo_named_tensor array);
