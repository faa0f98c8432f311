#include "io/detect.h"

#include <string.h>

enum {
    HEAD_SIZE = 4096
};

typedef struct {
    size_t offset;
    const char *magic;
    const char *what, *hint;
} foreign_format;

static const char export_hint[] = "export the model to ONNX first";
static const char download_hint[] = "download the file itself, not the page that shows it";
static const char lfs_hint[] = "fetch the file with `git lfs pull`";
static const char convert_hint[] = "convert it to binary with onnx.save(onnx.load(IN), OUT)";
static const char pickle[] = "a Python pickle, such as a PyTorch checkpoint";

static const foreign_format binary_formats[] = {
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint", "unpack it, or export to ONNX"},
    {0, "\x80\2", pickle, export_hint},
    {0, "\x80\3", pickle, export_hint},
    {0, "\x80\4", pickle, export_hint},
    {0, "\x80\5", pickle, export_hint},
    {0, "\x1F\x8B", "a gzip archive", "unpack it first"},
    {4, "ORTM", "an .ort file (onnxruntime's own format)", "use the .onnx file it was made from"},
    {4, "TFL3", "a TensorFlow Lite model", export_hint},
    {0, "GGUF", "a GGUF file", export_hint},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", export_hint},
    {0, "\x93NUMPY", "a NumPy array", NULL},
};

/* Matched after leading space and comments. */
static const foreign_format text_formats[] = {
    {0, "version https://git-lfs", "a git-lfs pointer", lfs_hint},
    {0, "<!", "an HTML page", download_hint},
    {0, "<html", "an HTML page", download_hint},
    {0, "<HTML", "an HTML page", download_hint},
    {0, "<head>", "an HTML page", download_hint},
    {0, "<?xml", "an XML or HTML page", download_hint},
    {0, "{", "JSON", convert_hint},
    {0, "[", "JSON", NULL},
    {0, "ir_version:", "protobuf text format", convert_hint},
    {0, "producer_name:", "protobuf text format", convert_hint},
    {0, "opset_import {", "protobuf text format", convert_hint},
    {0, "graph {", "protobuf text format", convert_hint},
};

static const foreign_format *find_format(oo_bytes head, const foreign_format *formats, int count)
{
    for (int i = 0; i < count; i++) {
        size_t length = strlen(formats[i].magic);
        if (formats[i].offset + length <= head.size &&
            memcmp(head.data + formats[i].offset, formats[i].magic, length) == 0)
            return &formats[i];
    }
    return NULL;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

oo_bytes oo_skip_preamble(oo_bytes head)
{
    size_t at = head.size >= 3 && memcmp(head.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    for (bool in_comment = false; at < head.size; at++) {
        char c = head.data[at];
        in_comment = c == '#' || (in_comment && c != '\n');
        if (!in_comment && !is_space(c))
            break;
    }
    return (oo_bytes){head.data + at, head.size - at};
}

/* A binary model has control characters among its first bytes, and never starts with < or #. */
static bool looks_like_text(oo_bytes head)
{
    if (head.data[0] == '<' || head.data[0] == '#')
        return true;
    for (size_t i = 0; i < head.size && i < 32; i++)
        if ((unsigned char)head.data[i] < ' ' && !is_space(head.data[i]) &&
            memcmp(head.data + i, "\033[", 2) != 0)
            return false;
    return true;
}

/* By its byte order mark, or by ASCII characters that alternate with zeros. */
static bool is_utf16(oo_bytes head)
{
    const char *at = head.data;
    if (head.size >= 2 && (memcmp(at, "\xFF\xFE", 2) == 0 || memcmp(at, "\xFE\xFF", 2) == 0))
        return head.size < 8 || memcmp(at + 4, "\0\0\0\0", 4) != 0;
    for (size_t i = 0; i < 8; i++)
        if (i + 1 >= head.size || !at[i] == !at[i + 1])
            return false;
    return true;
}

static _Noreturn void refuse(oo_ctx *ctx, const char *path, const char *wanted, const char *what,
                             const char *hint)
{
    const char *message = oo_format(ctx->arena, "not %s: this is %s", wanted, what);
    oo_raise(ctx, (oo_diagnostic){
                      .status = OO_ERROR_MODEL, .file = path, .message = message, .hint = hint});
}

void oo_refuse_utf16(oo_ctx *ctx, const char *path, const char *wanted, oo_bytes head)
{
    if (is_utf16(head))
        refuse(ctx, path, wanted, "UTF-16 text",
               "save it as UTF-8; PowerShell's > writes UTF-16, so name outputs with -o");
}

/* NULL unless it is one of those that are often mistaken for what onnxopt reads. */
static const foreign_format *identify(oo_bytes head)
{
    const foreign_format *format = find_format(head, binary_formats, OO_COUNT(binary_formats));
    if (format || !looks_like_text(head))
        return format;
    return find_format(oo_skip_preamble(head), text_formats, OO_COUNT(text_formats));
}

static oo_bytes read_head(oo_ctx *ctx, const oo_source *source, uint64_t size, char *room)
{
    oo_bytes head = {room, size < HEAD_SIZE ? size : HEAD_SIZE};
    source->read(ctx, source, 0, head.size, room);
    return head;
}

void oo_refuse_foreign_weights(oo_ctx *ctx, const char *path, const oo_source *source,
                               uint64_t size)
{
    static const char wanted[] = "a safetensors file or an index of shards";
    char room[HEAD_SIZE + 1] = "";
    oo_bytes head = read_head(ctx, source, size, room);
    oo_refuse_utf16(ctx, path, wanted, head);
    const foreign_format *format = identify(head);
    if (format)
        refuse(ctx, path, wanted, format->what,
               format->hint == lfs_hint || format->hint == download_hint ? format->hint : NULL);
    if (size && looks_like_text(head))
        refuse(ctx, path, wanted, "text that does not start as a JSON object does", NULL);
}

bool oo_holds_text(oo_ctx *ctx, const oo_source *source, uint64_t size)
{
    static const char wanted[] = "an ONNX model";
    if (!size)
        oo_fail(ctx, OO_ERROR_MODEL, "the file is empty");
    char bytes[HEAD_SIZE + 1] = "";
    oo_bytes head = read_head(ctx, source, size, bytes);

    if (memcmp(bytes + 4, "\0\0\0\0{", 5) == 0)
        refuse(ctx, NULL, wanted, "a safetensors file, which holds weights but no graph", NULL);
    if (bytes[0] == 0x08 && bytes[2] == 0x12) /* ir_version, then a name that may spell anything */
        return false;
    oo_refuse_utf16(ctx, NULL, wanted, head);
    const foreign_format *format = identify(head);
    if (format)
        refuse(ctx, NULL, wanted, format->what, format->hint);
    return looks_like_text(head);
}
