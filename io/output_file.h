/* An output file that appears whole or not at all. */
#pragma once

#include "io/io.h"

typedef struct oo_output_file oo_output_file;

/* Starts a temporary file beside `path`. A failure before the commit removes it; every other path
 * out must commit before `arena` is closed. Devices and pipes are written directly. */
oo_output_file *oo_output_file_open(oo_arena *arena, const char *path);
/* Puts the file in place, after syncing it if it replaces another. */
void oo_output_file_commit(oo_output_file *file);

/* Says how large the file will be: allocating its blocks at once makes the writes cheaper. */
void oo_output_file_reserve(oo_output_file *file, uint64_t size);
void oo_output_file_write(oo_output_file *file, const void *data, size_t size);
/* Streams a payload, laid out as raw_data. Not for strings. */
void oo_output_file_write_tensor(oo_output_file *file, const oo_tensor *tensor);
oo_sink oo_output_file_sink(oo_output_file *file);
/* The bytes written so far. */
uint64_t oo_output_file_size(const oo_output_file *file);

/* Syncs the file and makes it readable, until the commit, at the temporary path returned. */
const char *oo_output_file_stage(oo_output_file *file);
/* Instead of the commit: leaves a staged file at its temporary path, for the caller to remove. */
void oo_output_file_keep(oo_output_file *file);
/* Appends what a staged file holds. */
void oo_output_file_copy(oo_output_file *file, const oo_output_file *staged);
