/* From the IR to wire bytes, with fields in the order that protobuf's own writers use. */
#pragma once

#include "io/binary/emitter.h"

enum {
    OO_DATA_PAGE = 4096 /* runtimes map the tensors that start at a page */
};

/* Which tensors go to the data file. */
typedef enum {
    OO_MOVE_NONE,
    OO_MOVE_EXTERNAL, /* the large ones that were external */
    OO_MOVE_COMPUTED, /* and the large ones that passes computed */
    OO_MOVE_LARGE,    /* and every other large one */
} oo_placement;

typedef struct {
    const oo_tensor *tensor;
    uint64_t offset;
} oo_placed_tensor;

typedef struct {
    oo_emitter out;
    oo_placement placement;
    const char *location;
    OO_VEC(oo_placed_tensor) placed; /* what the data file must hold, in order */
    oo_map offsets;
    uint64_t data_size;
    bool in_kernel_attribute; /* the tensor being encoded is one */
    bool has_computed;
    bool inlines_data; /* a tensor that stays inside may come from a data file */
} oo_encoding;

/* Lays the model and its data file out. The model's size is then `out.size`. */
oo_encoding *oo_measure_model(oo_arena *arena, const oo_model *model, oo_placement placement,
                              const char *location);
/* Writes the measured model to a file or to memory. */
void oo_encode_model(oo_encoding *encoding, const oo_model *model, oo_output_file *file,
                     char *memory);
