/* An output while it is written, which is out of sight until io/files/transaction.h commits it. */
#pragma once

#include "io/io.h"

typedef struct oo_output_file oo_output_file;

/* Says how large the file will be: allocating its blocks at once makes the writes cheaper. */
void oo_output_file_reserve(oo_output_file *file, uint64_t size);
void oo_output_file_write(oo_output_file *file, const void *data, size_t size);
/* Streams a payload, laid out as raw_data. Not for strings. */
void oo_output_file_write_tensor(oo_output_file *file, const oo_tensor *tensor);
/* Appends what a finished file holds. */
void oo_output_file_copy(oo_output_file *file, const oo_output_file *finished);
oo_sink oo_output_file_sink(oo_output_file *file);
/* The bytes written so far. */
uint64_t oo_output_file_size(const oo_output_file *file);
/* Follows the last write. */
void oo_output_file_finish(oo_output_file *file);

/* Reads a finished file back, for as long as the context lives. */
const oo_source *oo_output_file_source(const oo_output_file *file);
/* Makes the file readable, until it is moved or released, at the temporary path returned. */
const char *oo_output_file_name(oo_output_file *file);
bool oo_output_file_has_name(const oo_output_file *file);

/* The rest is for transactions. */

/* `entry` is where the file will go, or NULL if `path` is a stream. Both must outlive the file. */
oo_output_file *oo_output_file_new(oo_arena *arena, const char *path, const char *entry);
void oo_output_file_open(oo_output_file *file);
/* Gives it the owner and permissions of `predecessor`, if that exists, within oo_permitted_mode. */
void oo_output_file_set_access(oo_output_file *file, const char *predecessor, bool holds_data);
void oo_output_file_sync(oo_output_file *file);
/* Does all that may fail for want of room, before the move. */
void oo_output_file_close(oo_output_file *file);
/* Renames a closed file to its entry. False, with errno set, if that fails. */
bool oo_output_file_move(oo_output_file *file);
/* Leaves the file at its temporary path for good. */
void oo_output_file_keep(oo_output_file *file);
/* Closes it, and removes it unless it was moved or kept. Accepts NULL, and cannot fail. */
void oo_output_file_release(oo_output_file *file);
