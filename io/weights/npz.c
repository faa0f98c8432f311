/* An .npz file is a ZIP archive of .npy files, each a line of Python and then the elements. */
#include "io/weights/npz.h"

#include <string.h>

#include "base/number.h"
#include "base/strings.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "io/weights/zip_archive.h"

enum {
    HIGHEST_RANK = 64
};

typedef struct {
    oo_ctx *ctx;
    const char *path;
    oo_zip_member member;
} reader;

static _Noreturn void fail(const reader *r, const char *problem, const char *hint)
{
    oo_arena *arena = r->ctx->arena;
    if (r->member.name)
        problem = oo_format(arena, "array %s: %s", oo_quoted(arena, r->member.name), problem);
    oo_raise(r->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_MODEL, .file = r->path, .message = problem, .hint = hint});
}

static void require_span(const reader *r, uint64_t at, uint64_t size)
{
    if (at > r->member.size || size > r->member.size - at)
        fail(r, "the file is truncated or damaged", NULL);
}

/* With a NUL after them. */
static char *read_bytes(oo_arena *arena, const reader *r, uint64_t at, uint64_t size)
{
    require_span(r, at, size);
    char *bytes = oo_alloc_raw(arena, size + 1);
    r->member.source->read(r->ctx, r->member.source, r->member.offset + at, size, bytes);
    bytes[size] = '\0';
    return bytes;
}

/* What follows 'key': in the header. */
static const char *header_field(const reader *r, const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        fail(r, "its header is malformed", NULL);
    at += strlen(key);
    return at + strspn(at, "': ");
}

static oo_dtype read_dtype(const reader *r, const char *header)
{
    static const char *const codes[OO_DTYPE_COUNT] = {
        [OO_BOOL] = "|b1'",   [OO_INT8] = "|i1'",    [OO_INT16] = "<i2'",  [OO_INT32] = "<i4'",
        [OO_INT64] = "<i8'",  [OO_UINT8] = "|u1'",   [OO_UINT16] = "<u2'", [OO_UINT32] = "<u4'",
        [OO_UINT64] = "<u8'", [OO_FLOAT16] = "<f2'", [OO_FLOAT] = "<f4'",  [OO_DOUBLE] = "<f8'",
    };
    const char *code = header_field(r, header, "'descr");
    for (int i = 0; i < OO_DTYPE_COUNT; i++)
        if (codes[i] && strncmp(code, codes[i], strlen(codes[i])) == 0)
            return (oo_dtype)i;
    fail(r, "its elements are not booleans, or little-endian integers or floats", NULL);
}

static oo_ints read_shape(const reader *r, const char *header, int64_t dims[HIGHEST_RANK])
{
    const char *at = header_field(r, header, "'shape");
    int rank = 0;
    int64_t count = 0;
    for (at += *at == '('; rank < HIGHEST_RANK && oo_parse_int64(at, &at, &dims[rank]); rank++)
        at += strspn(at, ", ");
    if (*at != ')' || !oo_element_count((oo_ints){dims, rank}, &count))
        fail(r, "its shape is malformed", NULL);
    return (oo_ints){dims, rank};
}

/* NumPy writes a transposed array with its first axis varying fastest. */
static void copy_column_major(const oo_tensor *tensor, const char *from, char *to)
{
    size_t width = oo_payload_size(tensor->dtype, 1);
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t place = 0;
        for (int64_t axis = 0, rest = i; axis < tensor->rank; rest /= tensor->dims[axis++])
            place = place * tensor->dims[axis] + rest % tensor->dims[axis];
        memcpy(to + place * width, from + i * width, width);
    }
}

static const oo_tensor *read_array(const reader *r)
{
    oo_arena *scratch = oo_arena_open(r->ctx);
    if (memcmp(read_bytes(scratch, r, 0, 6), "\x93NUMPY", 6) != 0)
        fail(r, "it is not in NumPy's format", NULL);
    int width = *read_bytes(scratch, r, 6, 1) == 1 ? 2 : 4;
    uint64_t size =
        oo_load_bits(width == 2 ? OO_UINT16 : OO_UINT32, read_bytes(scratch, r, 8, width), 0);
    const char *header = read_bytes(scratch, r, 8 + width, size);
    int64_t dims[HIGHEST_RANK];
    oo_dtype dtype = read_dtype(r, header);
    oo_tensor *tensor = oo_tensor_header(r->ctx->arena, dtype, read_shape(r, header, dims));
    uint64_t elements_at = 8 + width + size;
    require_span(r, elements_at, tensor->size);
    if (*header_field(r, header, "'fortran_order") == 'T') {
        char *payload = oo_alloc_raw(r->ctx->arena, tensor->size);
        copy_column_major(tensor, read_bytes(scratch, r, elements_at, tensor->size), payload);
        tensor->data = payload;
    } else {
        tensor->source = r->member.source;
        tensor->offset = r->member.offset + elements_at;
    }
    oo_arena_close(scratch);
    return tensor;
}

oo_named_tensors oo_read_npz(oo_ctx *ctx, const char *path)
{
    reader r = {.ctx = ctx, .path = path};
    uint64_t size = 0;
    const oo_source *file = oo_file_source(ctx, path, &size);
    oo_zip_members members = {0};
    if (!oo_read_zip(ctx, file, size, &members))
        fail(&r, "the file is truncated, or is neither .npz nor safetensors",
             "write it with numpy.savez(FILE, NAME=array)");
    oo_named_tensors arrays = {0};
    for (int i = 0; i < members.count; i++) {
        r.member = members.items[i];
        const char *name = r.member.name;
        if (name && oo_path_ends_with(name, ".npy"))
            r.member.name = oo_memdup(ctx->arena, name, strlen(name) - strlen(".npy"));
        if (r.member.problem)
            fail(&r, r.member.problem, "write the file again with numpy.savez");
        OO_PUSH(ctx->arena, &arrays, (oo_named_tensor){r.member.name, read_array(&r)});
    }
    return arrays;
}
