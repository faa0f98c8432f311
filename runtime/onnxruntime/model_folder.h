/* A private folder in $TMPDIR, for a model that onnxruntime must open by name. Its maker locks it,
 * so one that is not locked is what a kill has left. */
#pragma once

#include "base/arena.h"

#define OO_TEMPORARY_MODEL "model.onnx"

typedef struct {
    char *path;
    int descriptor;
    oo_cleanup removal; /* a failure runs it; otherwise the caller does */
} oo_model_folder;

void oo_open_model_folder(oo_arena *arena, oo_model_folder *folder);
/* Those of this user. It cannot fail. */
void oo_remove_abandoned_folders(void);
