/* All the outputs of one run. They are written beside their destinations, and then put in place
 * together, or not at all. Devices and pipes are written directly. */
#pragma once

#include "io/files/input_files.h"
#include "io/files/output_file.h"

typedef struct oo_transaction oo_transaction;

/* It is `ctx->transaction` until it ends, and transactions end in the reverse of the order in
 * which they began. A failure that unwinds past this call discards it. */
oo_transaction *oo_transaction_begin(oo_ctx *ctx);
/* Ends it. The files are synced if `durable`, or if any replaces another. After a failure the old
 * files are back, and the transaction can only be discarded. */
void oo_transaction_commit(oo_transaction *transaction, bool durable);
void oo_transaction_discard(oo_transaction *transaction);

/* For one that will be discarded: devices and pipes get nothing either. */
void oo_transaction_make_dry(oo_transaction *transaction);
bool oo_transaction_is_dry(const oo_transaction *transaction);

/* Starts a file, which the caller writes and finishes. Files are put in place in the order that
 * they were added, so add a file before the model that needs it. Fails if the path is another
 * output's, or if oo_protect_inputs does. */
oo_output_file *oo_transaction_add(oo_transaction *transaction, const char *path,
                                   oo_file_role role);

/* Makes a folder for outputs, unless it exists. If none is put there, it goes again. */
void oo_transaction_add_folder(oo_transaction *transaction, const char *path);

/* No rename swaps two files at once. So where both exist, the model first becomes `bridge`: the new
 * model, reading `spare`, a copy of the new data. Otherwise those two are NULL. */
typedef struct {
    oo_output_file *model, *data, *bridge, *spare;
} oo_output_pair;
/* Starts a model and its data file. Also fails if oo_require_own_data does. `mixes` says that the
 * model file may hold something from the data files that were read. */
oo_output_pair oo_transaction_add_pair(oo_transaction *transaction, const char *path,
                                       const char *data_path, bool mixes);

/* The finished weights that some open transaction will put at `path`, or NULL. */
const oo_output_file *oo_pending_weights(oo_ctx *ctx, const char *path);
/* Some file waits under a temporary name, which a kill would leave behind. */
bool oo_has_temporary_files(const oo_ctx *ctx);

/* While it is set, passes only repeat what they have done, as they do for a check, and have no need
 * to write their files again. */
void oo_transaction_set_replay(oo_transaction *transaction, bool is_replay);
bool oo_transaction_is_replay(const oo_transaction *transaction);
