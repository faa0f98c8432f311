/* The members of a ZIP archive, found by minizip. */
#pragma once

#include "ir/types/tensor.h"

/* A stored member stays in the file, and a compressed one is unpacked into memory. */
typedef struct {
    const char *name;
    const oo_source *source;
    uint64_t offset, size;
    const char *problem; /* NULL, or why it cannot be read */
} oo_zip_member;
typedef OO_VEC(oo_zip_member) oo_zip_members;

/* Lists them in the archive's order, up to the first with a problem, whose name may be NULL. They
 * live as long as the context. False if the file is no archive, or has lost its end. */
bool oo_read_zip(oo_ctx *ctx, const oo_source *file, uint64_t size, oo_zip_members *members);
