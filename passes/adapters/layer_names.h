/* Recovering the names that layers have in PyTorch, from what exporters and quantisers leave. */
#pragma once

#include "passes/adapters/linear_layer.h"

/* Sets each layer's two names, and the wrapper. */
void oo_name_layers(const oo_weight_survey *survey, oo_layers *layers);
const char *oo_name_of_part(oo_arena *arena, const oo_layer *layer, int part);
/* The model builder of onnxruntime's own generation loop has named the layer. */
bool oo_is_from_builder(const oo_layer *layer);
/* It has given the layer of this weight or adapter a name that stands for several in PyTorch. */
bool oo_is_builders_invention(const oo_value *weight, const char *name);

/* The transformer optimiser calls a matrix so that it has packed from three layers. */
bool oo_is_optimizers_qkv(const char *name);
/* It is no stand-in, such as the name that an exporter made up for the weight. */
bool oo_is_module_name(const char *name);

/* Names are words that dots join. */
const char *oo_with_last_word(oo_arena *arena, const char *name, const char *word);
/* `ending` is the name, or its last words. */
bool oo_ends_with_words(const char *name, const char *ending);
/* The name without `start`, if it begins so. */
const char *oo_without_start(const char *name, const char *start);
