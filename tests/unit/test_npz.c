#include <minizip/zip.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/files/file_source.h"
#include "io/weights/npz.h"
#include "io/weights/zip_archive.h"
#include "tests/unit/support.h"

enum {
    COUNT = 50000 /* so that the file takes several reads */
};

static unsigned char element(int index)
{
    return (unsigned char)((uint32_t)index * index * 2654435761U >> 24);
}

static void add_array(zipFile zip, const char *name, int method)
{
    static const char header[] = "\x93NUMPY\1\0\x3b\0"
                                 "{'descr': '|u1', 'fortran_order': False, 'shape': (50000,)}";
    ck_assert(!zipOpenNewFileInZip(zip, name, NULL, NULL, 0, NULL, 0, NULL, method, 6));
    ck_assert(!zipWriteInFileInZip(zip, header, sizeof header - 1));
    unsigned char *elements = oo_alloc_raw(test_ctx->arena, COUNT);
    for (int i = 0; i < COUNT; i++)
        elements[i] = element(i);
    ck_assert(!zipWriteInFileInZip(zip, elements, COUNT) && !zipCloseFileInZip(zip));
}

static const char *write_archive(void)
{
    char *path = oo_strdup(test_ctx->arena, "/tmp/onnxopt-test-XXXXXX");
    ck_assert(close(mkstemp(path)) == 0);
    zipFile zip = zipOpen(path, APPEND_STATUS_CREATE);
    add_array(zip, "stored.npy", 0);
    add_array(zip, "packed.npy", Z_DEFLATED);
    ck_assert(!zipClose(zip, NULL));
    return path;
}

PROTECTED_TEST(a_stored_array_stays_in_its_file)
{
    const char *path = write_archive();
    oo_named_tensors arrays = oo_read_npz(test_ctx, path);
    ck_assert(unlink(path) == 0 && arrays.count == 2);
    ck_assert_str_eq(arrays.items[0].name, "stored");
    const oo_tensor *stored = arrays.items[0].tensor;
    ck_assert(!stored->data && oo_source_descriptor(test_ctx, stored->source) >= 0);
    unsigned char *elements = oo_alloc_raw(test_ctx->arena, COUNT);
    for (int i = 0; i < arrays.count; i++) {
        oo_tensor_read(test_ctx, arrays.items[i].tensor, 0, COUNT, elements);
        int same = 0;
        while (same < COUNT && elements[same] == element(same))
            same++;
        ck_assert_int_eq(same, COUNT);
    }
}

typedef struct {
    oo_source source;
    const oo_source *file;
    uint64_t size;
    int reads_left;
} failing_file;

static void read_or_fail(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                         void *out)
{
    failing_file *failing = (failing_file *)source;
    if (failing->reads_left-- == 0)
        oo_fail(ctx, OO_ERROR_IO, "the disk is gone");
    failing->file->read(ctx, failing->file, offset, size, out);
}

static void list_members(void *argument)
{
    const failing_file *failing = argument;
    oo_read_zip(test_ctx, &failing->source, failing->size, &(oo_zip_members){0});
}

/* The sanitizers' build also finds what a failure leaks. */
PROTECTED_TEST(each_failed_read_keeps_its_cause)
{
    const char *path = write_archive();
    failing_file failing = {.source.read = read_or_fail, .reads_left = INT32_MAX};
    failing.file = oo_file_source(test_ctx, path, &failing.size);
    ck_assert(unlink(path) == 0);
    list_members(&failing);
    int reads = INT32_MAX - failing.reads_left;
    ck_assert_int_gt(reads, 5);
    for (int i = 0; i < reads; i++) {
        failing.reads_left = i;
        expect_failure(list_members, &failing, OO_ERROR_IO, "the disk is gone");
    }
}

Suite *test_suite(void)
{
    return SUITE_OF("npz", a_stored_array_stays_in_its_file, each_failed_read_keeps_its_cause);
}
