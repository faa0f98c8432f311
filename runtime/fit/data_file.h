/* A file of samples, whose arrays are matched with a trainer's inputs and stay on disk. */
#pragma once

#include "runtime/fit/fit_settings.h"

typedef struct {
    const oo_value *input;
    oo_named_tensor array;
    bool is_whole;         /* it has no axis of samples, so every batch gets all of it */
    const oo_tensor *mask; /* of labels that are the tokens themselves: zero at the padding */
} oo_column;

typedef struct {
    const char *path;
    oo_trainer *trainer;
    OO_VEC(oo_column) columns;
    int64_t samples;
    uint64_t stamp;              /* while it stays the same, so does the data; zero for a pipe */
    const oo_value *fixes_batch; /* an input whose axis of samples has a fixed size, or NULL */
} oo_data_file;

/* Fails unless the arrays fit the inputs in all but their elements, and hold some samples. From
 * then on no output may replace the file. */
oo_data_file oo_open_data_file(oo_arena *arena, const oo_fit_settings *settings, const char *path);
/* Fails if a label or an index anywhere in the file is out of range. */
void oo_check_data_ranges(const oo_data_file *file);
/* It samples large arrays, so it shows most changes at once, but not all. */
uint64_t oo_fingerprint_data(const oo_data_file *file);
/* Those samples of each array, in memory and under the inputs' names. */
oo_named_tensors oo_read_batch(oo_arena *arena, const oo_data_file *file, const int64_t *samples,
                               int64_t count);
