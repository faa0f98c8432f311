#include "io/weights/zip_archive.h"

#include "io/files/file_source.h"

#include <errno.h>
#include <minizip/unzip.h>
#include <string.h>

enum {
    WINDOW_SIZE = 16 << 10,
    LARGEST_READ = 1 << 30,
    LONGEST_FIELD = UINT16_MAX,
    EMPTY_ARCHIVE_SIZE = 22,
    ZIP64_FIELD = 1,
    ENCRYPTED = 1,
    STORED = 0,
    BEST_DEFLATION = 1032
};

typedef struct {
    oo_ctx *ctx;
    const oo_source *file;
    uint64_t size, position;
    oo_status status; /* of reading the file, as a failure must not unwind through minizip */
    unzFile zip;
    /* See complete_zip64. */
    uint64_t next_shift, shift;
    bool reads_past_end;
    /* minizip reads its headers a byte at a time. */
    uint64_t window_at, window_size;
    char window[WINDOW_SIZE];
    char name[LONGEST_FIELD + 1], extras[LONGEST_FIELD];
} archive;

/* The file, as minizip sees it. */

static void *open_stream(void *opaque, const void *name, int mode)
{
    (void)name, (void)mode;
    return opaque;
}

static int do_nothing(void *opaque, void *stream)
{
    (void)opaque, (void)stream;
    return 0;
}

static ZPOS64_T tell_stream(void *opaque, void *stream)
{
    (void)stream;
    return ((const archive *)opaque)->position;
}

static long seek_stream(void *opaque, void *stream, ZPOS64_T offset, int origin)
{
    (void)stream;
    archive *a = opaque;
    if (origin != ZLIB_FILEFUNC_SEEK_SET) {
        a->position = offset + (origin == ZLIB_FILEFUNC_SEEK_END ? a->size : a->position);
        return 0;
    }
    if (offset == UINT32_MAX)
        a->shift += a->next_shift;
    a->next_shift = 0;
    a->position = offset + a->shift;
    return 0;
}

static void move_window(void *argument)
{
    archive *a = argument;
    uint64_t left = a->size - a->position;
    a->window_at = a->position;
    a->window_size = left < WINDOW_SIZE ? left : WINDOW_SIZE;
    a->file->read(a->ctx, a->file, a->window_at, a->window_size, a->window);
}

static uLong read_stream(void *opaque, void *stream, void *out, uLong size)
{
    (void)stream;
    archive *a = opaque;
    uLong done = 0;
    while (done < size && a->position < a->size) {
        if (a->status == OO_OK && a->position - a->window_at >= a->window_size)
            a->status = oo_protect(a->ctx, move_window, a);
        if (a->status != OO_OK)
            return 0;
        uint64_t at = a->position - a->window_at, left = a->window_size - at;
        size_t piece = size - done < left ? size - done : left;
        memcpy((char *)out + done, a->window + at, piece);
        done += piece;
        a->position += piece;
    }
    if (!done || !a->reads_past_end)
        return done;
    memset((char *)out + done, 0, size - done);
    return size;
}

/* Members. */

/* Whether a call of minizip succeeded. Fails unless the archive itself is at fault. */
static bool succeeded(const archive *a, int result)
{
    if (a->status != OO_OK)
        oo_raise(a->ctx, a->ctx->error);
    if (result == Z_MEM_ERROR || result == UNZ_INTERNALERROR)
        oo_fail_memory(a->ctx);
    return result >= 0;
}

/* Debian 12's minizip takes no notice of a member's ZIP64 field on 64-bit systems, and leaves all
 * ones in the sizes and the offset that it replaces. The sizes are put right here, and the offset
 * when minizip seeks to it. Not knowing the packed size, minizip may also read ahead too far. */
static void complete_zip64(archive *a, unz_file_info64 *info)
{
    const char *at = a->extras, *end = at + info->size_file_extra;
    while (end - at >= 4 && oo_load_bits(OO_UINT16, at, 0) != ZIP64_FIELD) {
        int64_t size = 4 + (int64_t)oo_load_bits(OO_UINT16, at, 1);
        at = size < end - at ? at + size : end;
    }
    int64_t count = end - at >= 4 ? (int64_t)oo_load_bits(OO_UINT16, at, 1) / 8 : 0, used = 0;
    if (4 + 8 * count > end - at)
        return;
    a->reads_past_end = info->compressed_size == UINT32_MAX;
    if (used < count && info->uncompressed_size == UINT32_MAX)
        info->uncompressed_size = oo_load_bits(OO_UINT64, at + 4, used++);
    if (used < count && info->compressed_size == UINT32_MAX)
        info->compressed_size = oo_load_bits(OO_UINT64, at + 4, used++);
    if (used < count)
        a->next_shift = oo_load_bits(OO_UINT64, at + 4, used) - UINT32_MAX;
}

static const char *unpack(archive *a, const unz_file_info64 *info, oo_zip_member *member)
{
    static const char damaged[] = "its compressed data is damaged";
    uint64_t size = info->uncompressed_size;
    if (size >= UINT32_MAX || info->compressed_size >= UINT32_MAX)
        return "it is past the limit of 4 GiB for a compressed array";
    if (size / BEST_DEFLATION > info->compressed_size)
        return damaged;
    unsigned char *data = oo_alloc_raw(a->ctx->arena, size);
    for (uint64_t done = 0; done < size;) {
        unsigned wanted = size - done < LARGEST_READ ? (unsigned)(size - done) : LARGEST_READ;
        int got = unzReadCurrentFile(a->zip, data + done, wanted);
        if (!succeeded(a, got) || got == 0)
            return damaged;
        done += (uint64_t)got;
    }
    *member = (oo_zip_member){member->name, oo_memory_source(a->ctx->arena, data), 0, size, NULL};
    /* minizip compares it only where it knows the size. */
    return crc32_z(0, data, size) == info->crc ? NULL : damaged;
}

/* Returns the problem with the current member, or NULL. */
static const char *read_member(archive *a, oo_zip_member *member)
{
    static const char damaged[] = "the file is truncated or damaged";
    unz_file_info64 info;
    if (!succeeded(a, unzGetCurrentFileInfo64(a->zip, &info, a->name, sizeof a->name, a->extras,
                                              sizeof a->extras, NULL, 0)))
        return "the archive's directory is damaged";
    member->name = oo_strdup(a->ctx->arena, a->name);
    if (info.flag & ENCRYPTED)
        return "it is encrypted";
    if (info.compression_method != STORED && info.compression_method != Z_DEFLATED)
        return "it is compressed in a way that NumPy does not use";
    complete_zip64(a, &info);
    if (!succeeded(a, unzOpenCurrentFile(a->zip)))
        return damaged;
    member->source = a->file;
    member->offset = unzGetCurrentFileZStreamPos64(a->zip) + a->shift;
    member->size = info.compressed_size;
    if (member->offset > a->size || member->size > a->size - member->offset)
        return damaged;
    return info.compression_method == STORED ? NULL : unpack(a, &info, member);
}

static void list_members(archive *a, oo_zip_members *members)
{
    unz_global_info64 directory;
    unzGetGlobalInfo64(a->zip, &directory);
    for (uint64_t i = 0; i < directory.number_entry; i++) {
        oo_zip_member member = {0};
        bool found = succeeded(a, i ? unzGoToNextFile(a->zip) : unzGoToFirstFile(a->zip));
        const char *problem =
            found ? read_member(a, &member) : "the archive's directory is damaged";
        member.problem = problem;
        OO_PUSH(a->ctx->arena, members, member);
        if (problem)
            return;
        a->shift = 0;
        a->reads_past_end = false;
    }
}

/* minizip refuses an archive that is only the record that ends it. */
static bool is_empty(archive *a)
{
    char start[4];
    a->position = 0;
    return a->size == EMPTY_ARCHIVE_SIZE && read_stream(a, a, start, sizeof start) &&
           memcmp(start, "PK\5\6", sizeof start) == 0;
}

static void close_archive(void *zip)
{
    unzClose(zip);
}

bool oo_read_zip(oo_ctx *ctx, const oo_source *file, uint64_t size, oo_zip_members *members)
{
    oo_arena *scratch = oo_arena_open(ctx);
    archive *a = OO_NEW(scratch, archive);
    a->ctx = ctx;
    a->file = file;
    a->size = size;
    zlib_filefunc64_def functions = {.zopen64_file = open_stream,
                                     .zread_file = read_stream,
                                     .ztell64_file = tell_stream,
                                     .zseek64_file = seek_stream,
                                     .zclose_file = do_nothing,
                                     .zerror_file = do_nothing,
                                     .opaque = a};
    errno = 0; /* the only sign that tells a failed allocation from a bad file */
    a->zip = unzOpen2_64("", &functions);
    oo_cleanup closing;
    oo_defer(ctx, &closing, close_archive, a->zip);
    bool opened = succeeded(a, a->zip ? UNZ_OK : errno == ENOMEM ? Z_MEM_ERROR : UNZ_BADZIPFILE);
    if (opened)
        list_members(a, members);
    bool is_archive = opened || is_empty(a);
    oo_cleanup_run(ctx, &closing);
    oo_arena_close(scratch);
    return is_archive;
}
