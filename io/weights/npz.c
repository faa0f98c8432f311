/* An .npz file is a ZIP archive of .npy files, each a line of Python and then the elements. */
#include "io/weights/npz.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "base/strings.h"
#include "io/files/file_source.h"
#include "io/files/path.h"

enum {
    END_RECORD = 0x06054b50,
    END_RECORD_SIZE = 22,
    ZIP64_LOCATOR = 0x07064b50,
    ZIP64_LOCATOR_SIZE = 20,
    ZIP64_FIELD = 1,
    ENTRY = 0x02014b50,
    ENTRY_SIZE = 46,
    MEMBER_HEADER_SIZE = 30,
    STORED = 0,
    DEFLATED = 8,
    BEST_DEFLATION = 1032,
    HIGHEST_RANK = 64
};

typedef struct {
    oo_ctx *ctx;
    const char *path, *member;
    oo_bytes bytes;
} reader;

static _Noreturn void fail(const reader *r, const char *problem, const char *hint)
{
    oo_arena *arena = r->ctx->arena;
    if (r->member)
        problem = oo_format(arena, "array %s: %s", oo_quoted(arena, r->member), problem);
    oo_raise(r->ctx,
             (oo_diagnostic){
                 .status = OO_ERROR_MODEL, .file = r->path, .message = problem, .hint = hint});
}

static const char *span(const reader *r, uint64_t at, uint64_t size)
{
    if (at > r->bytes.size || size > r->bytes.size - at)
        fail(r, "the file is truncated or damaged", NULL);
    return r->bytes.data + at;
}

static uint64_t number(const reader *r, uint64_t at, int size)
{
    const unsigned char *bytes = (const unsigned char *)span(r, at, size);
    uint64_t value = 0;
    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

/* zlib's z_stream, with the members that we do not touch unnamed. */
typedef struct {
    const char *in;
    unsigned in_left;
    unsigned long in_total;
    char *out;
    unsigned out_left;
    unsigned long out_total;
    void *pointers[5];
    int kind;
    unsigned long words[2];
} zlib_stream;

static void find_zlib_function(const reader *r, const char *name, void *function)
{
    void *zlib = dlopen("libz.so.1", RTLD_NOW);
    void *address = zlib ? dlsym(zlib, name) : NULL;
    if (!address)
        fail(r, "it is compressed, and zlib (libz.so.1) is not installed",
             "write the file with numpy.savez, not savez_compressed");
    memcpy(function, &address, sizeof address);
}

static oo_bytes inflated(const reader *r, oo_bytes packed, uint64_t size)
{
    enum {
        NO_WRAPPER = -15,
        FINISH = 4,
        STREAM_END = 1
    };
    int (*begin)(zlib_stream *, int, const char *, int);
    int (*inflate)(zlib_stream *, int);
    int (*end)(zlib_stream *);
    find_zlib_function(r, "inflateInit2_", (void *)&begin);
    find_zlib_function(r, "inflate", (void *)&inflate);
    find_zlib_function(r, "inflateEnd", (void *)&end);
    if (size > UINT_MAX || packed.size > UINT_MAX)
        fail(r, "it is past the limit of 4 GiB for a compressed array", "use numpy.savez");
    if (size / BEST_DEFLATION > packed.size)
        fail(r, "its compressed data is damaged", NULL);

    char *out = oo_alloc_array(r->ctx->arena, size + 1, 1);
    zlib_stream stream = {.in = packed.data,
                          .in_left = (unsigned)packed.size,
                          .out = out,
                          .out_left = (unsigned)size};
    if (begin(&stream, NO_WRAPPER, "1", (int)sizeof stream) != 0)
        oo_fail_memory(r->ctx);
    bool whole = inflate(&stream, FINISH) == STREAM_END && stream.out_left == 0;
    end(&stream);
    if (!whole)
        fail(r, "its compressed data is damaged", NULL);
    return (oo_bytes){out, size};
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
    if (memcmp(span(r, 0, 6), "\x93NUMPY", 6) != 0)
        fail(r, "it is not in NumPy's format", NULL);
    int width = number(r, 6, 1) == 1 ? 2 : 4;
    uint64_t size = number(r, 8, width);
    const char *header = oo_memdup(r->ctx->arena, span(r, 8 + width, size), size);
    int64_t dims[HIGHEST_RANK];
    oo_dtype dtype = read_dtype(r, header);
    oo_tensor *tensor = oo_tensor_header(r->ctx->arena, dtype, read_shape(r, header, dims));
    const char *elements = span(r, 8 + width + size, tensor->size);
    char *payload = oo_memdup(r->ctx->arena, elements, tensor->size);
    if (*header_field(r, header, "'fortran_order") == 'T')
        copy_column_major(tensor, elements, payload);
    tensor->data = payload;
    return tensor;
}

/* A 32-bit field of all ones stands for the next number in the entry's ZIP64 field. */
static void widen(const reader *r, uint64_t at, uint64_t end, uint64_t fields[3])
{
    while (at < end && number(r, at, 2) != ZIP64_FIELD)
        at += 4 + number(r, at + 2, 2);
    for (int i = 0, used = 0; at < end && i < 3; i++)
        if (fields[i] == UINT32_MAX)
            fields[i] = number(r, at + 4 + sizeof(uint64_t) * used++, 8);
}

static oo_named_tensor read_member(reader r, uint64_t *entry)
{
    uint64_t at = *entry;
    if (number(&r, at, 4) != ENTRY)
        fail(&r, "the archive's directory is damaged", NULL);
    uint64_t name_size = number(&r, at + 28, 2);
    uint64_t extras = at + ENTRY_SIZE + name_size;
    uint64_t extras_end = extras + number(&r, at + 30, 2);
    *entry = extras_end + number(&r, at + 32, 2);
    char *name = oo_memdup(r.ctx->arena, span(&r, at + ENTRY_SIZE, name_size), name_size);
    if (oo_path_ends_with(name, ".npy"))
        name[strlen(name) - strlen(".npy")] = '\0';
    r.member = name;

    uint64_t fields[] = {number(&r, at + 24, 4), number(&r, at + 20, 4), number(&r, at + 42, 4)};
    widen(&r, extras, extras_end, fields);
    uint64_t size = fields[0];
    uint64_t packed_size = fields[1];
    uint64_t start = fields[2];
    start += MEMBER_HEADER_SIZE + number(&r, start + 26, 2) + number(&r, start + 28, 2);
    oo_bytes packed = {span(&r, start, packed_size), packed_size};
    uint64_t method = number(&r, at + 10, 2);
    if (method != STORED && method != DEFLATED)
        fail(&r, "it is compressed in a way that NumPy does not use", NULL);
    r.bytes = method == STORED ? packed : inflated(&r, packed, size);
    return (oo_named_tensor){name, read_array(&r)};
}

static uint64_t find_end_record(const reader *r)
{
    for (uint64_t end = r->bytes.size; end >= END_RECORD_SIZE; end--)
        if (number(r, end - END_RECORD_SIZE, 4) == END_RECORD)
            return end - END_RECORD_SIZE;
    fail(r, "the file is truncated, or is neither .npz nor safetensors",
         "write it with numpy.savez(FILE, NAME=array)");
}

oo_named_tensors oo_read_npz(oo_ctx *ctx, const char *path)
{
    uint64_t size = 0;
    const oo_source *source = oo_file_source(ctx, path, &size);
    oo_arena *scratch = oo_arena_open(ctx);
    char *data = oo_alloc_raw(scratch, size);
    source->read(ctx, source, 0, size, data);
    reader r = {.ctx = ctx, .path = path, .bytes = {data, size}};

    uint64_t end = find_end_record(&r);
    uint64_t count = number(&r, end + 10, 2);
    uint64_t entry = number(&r, end + 16, 4);
    if (end >= ZIP64_LOCATOR_SIZE && number(&r, end - ZIP64_LOCATOR_SIZE, 4) == ZIP64_LOCATOR) {
        uint64_t wide = number(&r, end - ZIP64_LOCATOR_SIZE + 8, 8);
        count = number(&r, wide + 32, 8);
        entry = number(&r, wide + 48, 8);
    }
    oo_named_tensors arrays = {0};
    for (uint64_t i = 0; i < count; i++)
        OO_PUSH(ctx->arena, &arrays, read_member(r, &entry));
    oo_arena_close(scratch);
    return arrays;
}
