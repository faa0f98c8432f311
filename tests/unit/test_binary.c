#include "io/files/file_source.h"
#include "io/files/transaction.h"
#include "tests/unit/support.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    ELEMENTS = 300
};

static const char sample_text[] =
    "<ir_version: 10, opset_import: [\"\" : 21, \"local\" : 1]>\n"
    "g (bool c, float[N] x) => (float[N] y) <int64[2] k = {1, -2}, float[N] a> {\n"
    "  a = local.F <alpha = 0.5> (x)\n"
    "  y = If (c) <then_branch = t () => (p) { p = Neg (a) },\n"
    "              else_branch = e () => (p) { p = Constant <value = float[1] {2.0}> () }>\n"
    "}\n"
    "<domain: \"local\", opset_import: [\"\" : 21]>\n"
    "F <alpha> (p) => (q) { q = Elu <alpha: float = @alpha> (p) }\n";

static oo_model *sample(oo_ctx *ctx, oo_storage storage)
{
    oo_model *model = oo_load_memory(ctx, sample_text, strlen(sample_text), "sample", NULL);
    oo_tensor weight = *oo_tensor_filled(ctx->arena, OO_FLOAT, OO_INTS(ELEMENTS), 1.5);
    weight.storage = storage;
    oo_add_initializer(model->graph, "w", oo_memdup(ctx->arena, &weight, sizeof weight));
    return model;
}

static const oo_tensor *weight_of(const oo_model *model)
{
    return model->graph->last_initializer->initializer;
}

static double last_element(const oo_model *model)
{
    return oo_tensor_double(oo_tensor_load(test_ctx->arena, weight_of(model)), ELEMENTS - 1);
}

static char *new_folder(void)
{
    char *folder = oo_strdup(test_ctx->arena, "/tmp/onnxopt-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    return folder;
}

/* Removing the folder also proves that nothing else was left in it. */
static void remove_saved(const char *folder)
{
    unlink(oo_format(test_ctx->arena, "%s/m.onnx", folder));
    unlink(oo_format(test_ctx->arena, "%s/m.onnx.data", folder));
    ck_assert_int_eq(rmdir(folder), 0);
}

PROTECTED_TEST(large_payloads_stay_in_their_source)
{
    for (oo_storage storage = OO_STORED_RAW; storage <= OO_STORED_TYPED; storage++) {
        oo_bytes saved = oo_save_memory(test_ctx->arena, sample(test_ctx, storage));
        oo_model *model = oo_load_memory(test_ctx, saved.data, saved.size, "saved", NULL);
        ck_assert_ptr_null(weight_of(model)->data);
        ck_assert_ptr_nonnull(model->graph->first_initializer->initializer->data);
        ck_assert_int_eq(weight_of(model)->storage, storage);
        ck_assert_double_eq(last_element(model), 1.5);

        oo_bytes again = oo_save_memory(test_ctx->arena, model);
        ck_assert_uint_eq(again.size, saved.size);
        ck_assert_mem_eq(again.data, saved.data, saved.size);
    }
}

typedef struct {
    oo_source source;
    int *reads;
} counting_source;

static void count_read(oo_ctx *ctx, const oo_source *source, uint64_t offset, size_t size,
                       void *out)
{
    (void)ctx;
    ck_assert_uint_eq(offset, 0);
    memset(out, 0, size);
    ++*((const counting_source *)source)->reads;
}

PROTECTED_TEST(a_computed_weight_is_read_once_and_joins_the_external_data)
{
    int reads = 0;
    counting_source recipe = {{.read = count_read, .computed = true}, &reads};
    oo_tensor *computed = oo_tensor_header(test_ctx->arena, OO_FLOAT, OO_INTS(200000));
    computed->source = &recipe.source;
    oo_model *model = sample(test_ctx, OO_STORED_EXTERNAL);
    oo_add_initializer(model->graph, "computed", computed);

    const char *folder = new_folder();
    const char *path = oo_format(test_ctx->arena, "%s/m.onnx", folder);
    oo_save_file(model, path);
    ck_assert_int_eq(reads, 1);
    ck_assert_int_eq(weight_of(oo_load_file(test_ctx, path))->storage, OO_STORED_EXTERNAL);
    remove_saved(folder);
}

PROTECTED_TEST(a_model_stays_usable_after_saving_in_place)
{
    const char *folder = new_folder();
    const char *path = oo_format(test_ctx->arena, "%s/m.onnx", folder);
    oo_save_file(sample(test_ctx, OO_STORED_EXTERNAL), path);
    oo_model *model = oo_load_file(test_ctx, path);
    oo_save_file(model, path);
    oo_save_file(model, path);
    ck_assert_double_eq(last_element(model), 1.5);

    oo_model *unread = oo_load_file(test_ctx, path);
    remove_saved(folder);
    ck_assert(!oo_tensor_available(test_ctx, weight_of(unread)));
}

static void abandon_output(void *path)
{
    oo_output_file *file = oo_transaction_add(oo_transaction_begin(test_ctx), path, OO_FILE_OTHER);
    oo_output_file_write(file, "new", 3);
    oo_output_file_name(file);
    oo_fail(test_ctx, OO_ERROR_PASS, "abandoned");
}

PROTECTED_TEST(a_failure_keeps_the_old_file)
{
    const char *folder = new_folder();
    char *path = oo_format(test_ctx->arena, "%s/m.onnx", folder);
    oo_transaction *transaction = oo_transaction_begin(test_ctx);
    oo_output_file *file = oo_transaction_add(transaction, path, OO_FILE_OTHER);
    oo_output_file_write(file, "older", 5);
    oo_output_file_finish(file);
    oo_transaction_commit(transaction, false);
    expect_failure(abandon_output, path, OO_ERROR_PASS, "abandoned");

    uint64_t size = 0;
    char text[6] = "";
    const oo_source *source = oo_file_source(test_ctx, path, &size);
    ck_assert_uint_eq(size, 5);
    source->read(test_ctx, source, 0, size, text);
    ck_assert_str_eq(text, "older");
    remove_saved(folder);
}

typedef struct {
    oo_ctx *ctx;
    oo_bytes bytes;
    const char *path;
} job;

static void copy_bytes(void *argument)
{
    job *work = argument;
    oo_model *model = oo_load_memory(work->ctx, work->bytes.data, work->bytes.size, "bytes", NULL);
    oo_save_memory(work->ctx->arena, model);
}

PROTECTED_TEST(any_damaged_byte_loads_or_is_refused)
{
    static const unsigned char flips[] = {0x01, 0x08, 0x80, 0xFF};
    oo_bytes saved = oo_save_memory(test_ctx->arena, sample(test_ctx, OO_STORED_TYPED));
    unsigned char *bytes = oo_memdup(test_ctx->arena, saved.data, saved.size);
    int refused = 0;
    for (size_t at = 0; at < saved.size; at++) {
        for (int i = 0; i < OO_COUNT(flips); i++) {
            bytes[at] ^= flips[i];
            job work = {.ctx = oo_ctx_new(NULL), .bytes = {(char *)bytes, saved.size}};
            oo_status status = oo_protect(work.ctx, copy_bytes, &work);
            ck_assert(status == OO_OK || status == OO_ERROR_MODEL || status == OO_ERROR_LIMIT);
            refused += status != OO_OK;
            oo_ctx_free(work.ctx);
            bytes[at] ^= flips[i];
        }
    }
    ck_assert_int_gt(refused, 100);
}

static void copy_in_place(void *argument)
{
    job *work = argument;
    oo_save_file(oo_load_file(work->ctx, work->path), work->path);
}

static int next_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);
    close(descriptor);
    return descriptor;
}

PROTECTED_TEST(each_allocation_may_fail_while_saving_in_place)
{
    const char *folder = new_folder();
    job work = {.path = oo_format(test_ctx->arena, "%s/m.onnx", folder)};
    oo_save_file(sample(test_ctx, OO_STORED_EXTERNAL), work.path);
    int descriptor = next_descriptor();
    oo_status status = OO_ERROR_MEMORY;
    for (int allowed = 0; status == OO_ERROR_MEMORY; allowed++) {
        budget left = {allowed, 0};
        work.ctx = oo_ctx_new(&(oo_allocator){allocate_within, release_within, &left});
        if (work.ctx) {
            status = oo_protect(work.ctx, copy_in_place, &work);
            oo_ctx_free(work.ctx);
        }
        ck_assert_int_eq(left.live, 0);
        ck_assert_int_eq(next_descriptor(), descriptor);
    }
    ck_assert_int_eq(status, OO_OK);
    ck_assert_double_eq(last_element(oo_load_file(test_ctx, work.path)), 1.5);
    remove_saved(folder);
}

Suite *test_suite(void)
{
    return SUITE_OF("binary", large_payloads_stay_in_their_source,
                    a_computed_weight_is_read_once_and_joins_the_external_data,
                    a_model_stays_usable_after_saving_in_place, a_failure_keeps_the_old_file,
                    any_damaged_byte_loads_or_is_refused,
                    each_allocation_may_fail_while_saving_in_place);
}
