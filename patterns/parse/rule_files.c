/* Whole texts and files of rules, and what they import. */
#include "base/strings.h"
#include "io/files/file_source.h"
#include "io/files/path.h"
#include "patterns/parse/parser.h"

#include <errno.h>
#include <string.h>

enum {
    LARGEST_RULE_FILE = 16 << 20,
    DEEPEST_IMPORT = 32
};

static const struct {
    const char *path;
    const unsigned char *text;
} builtin_files[] = {
#include "generated/rules.inc"
    {NULL, NULL},
};

/* A file that is being read. */
typedef struct reading {
    const char *path, *identity, *group;
    const struct reading *importer;
} reading;

/* A file that has been read. */
typedef struct {
    const oo_definitions *definitions;
    bool was_imported;
} known_file;

static oo_parser open_parser(oo_ruleset *set, const char *file, const char *text)
{
    oo_arena *arena = set->ctx->arena;
    oo_definitions *definitions = OO_NEW(arena, oo_definitions);
    definitions->by_name.arena = arena;
    return (oo_parser){.lexer = oo_lexer_new(set->ctx, oo_strdup(arena, file), text),
                       .arena = arena,
                       .set = set,
                       .visible = {definitions, 0}};
}

static const char *builtin_text(const char *path)
{
    for (int i = 0; builtin_files[i].path; i++)
        if (strcmp(builtin_files[i].path, path) == 0)
            return (const char *)builtin_files[i].text;
    return NULL;
}

const char *oo_path_from_file(oo_arena *arena, const char *path, const char *name)
{
    const char *folder = oo_path_folder(arena, path);
    return *name == '/' || strcmp(folder, ".") == 0 ? name
                                                    : oo_format(arena, "%s/%s", folder, name);
}

/* Built-in files are on no disk, and an import names one from the folder of all groups. */
static reading imported_file(const oo_parser *p, const reading *importer, const char *name)
{
    reading file = {.group = importer->group, .importer = importer};
    if (p->set->reading_builtin) {
        file.path = oo_format(p->arena, "patterns/rules/%s", name);
        file.identity = builtin_text(file.path) ? file.path : NULL;
        errno = ENOENT;
        return file;
    }
    file.path = oo_path_from_file(p->arena, importer->path, name);
    file.identity = oo_path_resolved(p->arena, file.path);
    return file;
}

static const char *read_text(oo_ctx *ctx, const char *path, const char *kind)
{
    uint64_t size = 0;
    const oo_source *source = oo_file_source(ctx, path, &size);
    if (size > LARGEST_RULE_FILE)
        oo_raise(ctx, (oo_diagnostic){
                          .status = OO_ERROR_LIMIT,
                          .file = path,
                          .message = oo_format(
                              ctx->arena, "a %s file is larger than the limit of 16 MiB", kind)});
    char *text = oo_alloc_array(ctx->arena, size + 1, 1);
    source->read(ctx, source, 0, size, text);
    if (strlen(text) != size)
        oo_raise(ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_MODEL,
                     .file = path,
                     .message = oo_format(
                         ctx->arena, "this is not a %s file: it is binary, or UTF-16 text", kind),
                     .hint = oo_format(ctx->arena, "save %ss as UTF-8", kind)});
    return text;
}

static const known_file *read_file(oo_ruleset *set, const reading *file);

static void check_chain(const oo_parser *p, oo_token at, const reading *file)
{
    int depth = 0;
    for (const reading *open = file->importer; open; open = open->importer) {
        if (strcmp(open->identity, file->identity) == 0)
            oo_lex_fail(&p->lexer, at, "the imports go round in a circle: %s leads to this file",
                        oo_quoted(p->arena, file->path));
        if (++depth == DEEPEST_IMPORT)
            oo_lex_fail(&p->lexer, at, "imports nest deeper than the limit of %d", DEEPEST_IMPORT);
    }
}

static void parse_import(oo_parser *p, const reading *importer)
{
    oo_token at = p->lexer.token;
    if (at.kind != OO_TOKEN_TEXT)
        oo_lex_fail_expected(&p->lexer, "a file's name in quotes");
    /* Text may be an upload, which must not make the library read files. */
    if (!importer)
        oo_lex_fail(&p->lexer, at, "only a rule file can import, and this is text from memory");
    reading file = imported_file(p, importer, oo_token_text(&p->lexer, oo_lex(&p->lexer)));
    if (!file.identity) {
        const char *cause = strerror(errno);
        oo_lex_fail(&p->lexer, at, "cannot import %s: %s", oo_quoted(p->arena, file.path), cause);
    }
    check_chain(p, at, &file);
    const oo_definitions *imported = read_file(p->set, &file)->definitions;
    for (int i = 0; i < imported->in_order.count; i++)
        oo_add_definition(&p->lexer, at, &p->visible, imported->in_order.items[i]);
}

static void parse_item_or_import(oo_parser *p, const char *group, const reading *file)
{
    if (oo_lex_accept(&p->lexer, "import"))
        parse_import(p, file);
    else
        oo_parse_item(p, group);
}

static void parse_items(oo_parser *p, const char *group, const reading *file)
{
    while (p->lexer.token.kind != OO_TOKEN_END)
        parse_item_or_import(p, group, file);
}

oo_lexer oo_parse_mixed_file(oo_ruleset *set, const oo_mixed_file *file)
{
    const char *text = file->text ? file->text : read_text(set->ctx, file->path, file->kind);
    const char *identity = file->text ? NULL : oo_path_resolved(set->ctx->arena, file->path);
    reading open = {file->path, identity ? identity : file->path, file->group, NULL};
    bool was_builtin = set->reading_builtin;
    set->reading_builtin = file->is_built_in;
    oo_parser p = open_parser(set, file->path, text);
    p.other_item = file->kind;
    while (p.lexer.token.kind != OO_TOKEN_END)
        if (!file->parse_other(&p, file->user))
            parse_item_or_import(&p, file->group, !file->text || file->is_built_in ? &open : NULL);
    set->reading_builtin = was_builtin;
    return p.lexer;
}

/* A file's rules join a group once, however many imports lead to it. */
static const known_file *read_file(oo_ruleset *set, const reading *file)
{
    oo_arena *arena = set->ctx->arena;
    void **slot =
        oo_map_name_slot(&set->files, oo_format(arena, "%s\n%s", file->group, file->identity));
    const known_file *known = *slot;
    if (known && (file->importer || known->was_imported))
        return known;
    oo_parser p = open_parser(set, file->path,
                              set->reading_builtin ? builtin_text(file->path)
                                                   : read_text(set->ctx, file->path, "rule"));
    parse_items(&p, file->group, file);
    known_file read = {p.visible.definitions, file->importer != NULL};
    return *slot = oo_memdup(arena, &read, sizeof read);
}

void oo_ruleset_read_file(oo_ruleset *set, const char *path, const char *group)
{
    const char *identity = oo_path_resolved(set->ctx->arena, path);
    read_file(set, &(reading){path, identity ? identity : path, group, NULL});
}

struct oo_unread_rules {
    oo_ruleset *set;
    const char *group;
    OO_VEC(const char *) paths[OO_OP_COUNT];
};

static void read_builtin_file(oo_ruleset *set, const char *path, const char *group)
{
    set->reading_builtin = true;
    read_file(set, &(reading){path, path, group, NULL});
    set->reading_builtin = false;
}

void oo_ruleset_add_builtin(oo_ruleset *set, const char *group)
{
    oo_arena *arena = set->ctx->arena;
    const char *folder = oo_format(arena, "patterns/rules/%s/", group);
    struct oo_unread_rules *unread = OO_NEW(arena, struct oo_unread_rules);
    unread->set = set;
    unread->group = oo_strdup(arena, group);
    oo_ruleset_group(set, unread->group)->unread = unread;
    for (int i = 0; builtin_files[i].path; i++) {
        const char *path = builtin_files[i].path;
        if (strncmp(path, folder, strlen(folder)) != 0)
            continue;
        const char *name = path + strlen(folder), *slash = strchr(name, '/');
        if (!slash) {
            read_builtin_file(set, path, group);
            continue;
        }
        oo_op root = oo_op_named(NULL, oo_memdup(arena, name, slash - name));
        OO_PUSH(arena, &unread->paths[root], path);
    }
}

const oo_rule_list *oo_rules_for(const oo_rule_group *group, oo_op root)
{
    struct oo_unread_rules *unread = group->unread;
    for (int i = 0; unread && i < unread->paths[root].count; i++)
        read_builtin_file(unread->set, unread->paths[root].items[i], unread->group);
    if (unread)
        unread->paths[root].count = 0;
    return &group->by_root[root];
}

void oo_ruleset_parse(oo_ruleset *set, const char *file, const char *text, const char *group)
{
    oo_parser p = open_parser(set, file, text);
    parse_items(&p, group, NULL);
}

const oo_rule_text *oo_ruleset_parse_pattern(oo_ruleset *set, const char *file, const char *text)
{
    oo_parser p = open_parser(set, file, text);
    oo_start_item(&p);
    oo_parse_root(&p);
    while (oo_parse_clause(&p))
        continue;
    if (p.lexer.token.kind != OO_TOKEN_END)
        oo_lex_fail_expected(&p.lexer, "the end of the pattern");
    return p.rule;
}

oo_operator *oo_ruleset_parse_operator(oo_ruleset *set, const char *file, const char *text)
{
    oo_parser p = open_parser(set, file, text);
    oo_start_item(&p);
    return oo_parse_operator_item(&p, true);
}
