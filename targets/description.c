#include "targets/description.h"

#include "base/strings.h"
#include "io/files/path.h"
#include "patterns/parse/listed_names.h"
#include "targets/built_in_targets.h"
#include "targets/operator_entries.h"

#include <errno.h>
#include <string.h>

enum {
    DEEPEST_INCLUDE = 16,
    OLDEST_OPSET = 7
};

/* One file. What it says overrides what it includes, but it may say nothing twice. */
typedef struct {
    oo_target *target;
    oo_mixed_file file;
    oo_map *readers; /* of all the target's files so far, by identity */
    int depth;
    bool is_done;
    const char *name;
    bool has[OO_QUIRK_COUNT], tuned[OO_TUNING_COUNT], advised[OO_OCCASION_COUNT];
} reader;

static int read_new_name(oo_parser *p, const char *what, const char *const *names, int count,
                         bool *given)
{
    oo_token name = p->lexer.token;
    int index = oo_parse_listed_name(&p->lexer, what, names, count);
    if (given[index])
        oo_lex_fail(&p->lexer, name, "%s is given twice", names[index]);
    given[index] = true;
    return index;
}

static void read_quirk(reader *r, oo_parser *p)
{
    r->target->quirks[read_new_name(p, "quirk", oo_quirk_names, OO_QUIRK_COUNT, r->has)] = true;
}

static void read_tuning(reader *r, oo_parser *p)
{
    int tuning = read_new_name(p, "threshold", oo_tuning_names, OO_TUNING_COUNT, r->tuned);
    oo_lex_expect(&p->lexer, "=");
    r->target->tunings[tuning] = oo_parse_count(&p->lexer);
}

static void read_advice(reader *r, oo_parser *p)
{
    int occasion = read_new_name(p, "occasion", oo_occasion_names, OO_OCCASION_COUNT, r->advised);
    oo_lex_expect(&p->lexer, "=");
    r->target->advice[occasion] = oo_parse_quoted(&p->lexer);
}

static void read_release(reader *r, oo_parser *p)
{
    r->target->release = oo_parse_quoted(&p->lexer);
}

static void read_opsets(reader *r, oo_parser *p)
{
    oo_token start = p->lexer.token;
    int64_t first = oo_parse_count(&p->lexer);
    int64_t last = oo_lex_accept(&p->lexer, "to") ? oo_parse_count(&p->lexer) : first;
    if (first > last || last < OLDEST_OPSET || first > OO_NEWEST_OPSET)
        oo_lex_fail(&p->lexer, start, "the opsets must include one from %d to %d", OLDEST_OPSET,
                    OO_NEWEST_OPSET);
    r->target->first_opset = first;
    r->target->last_opset = last;
}

static void read_ir_version(reader *r, oo_parser *p)
{
    r->target->newest_ir_version = oo_parse_count(&p->lexer);
}

static void read_file(oo_ruleset *set, reader *r);

static oo_mixed_file built_in_file(oo_arena *arena, const char *name)
{
    return (oo_mixed_file){.path = oo_format(arena, "targets/%s%s", name,
                                             oo_path_ends_with(name, ".target") ? "" : ".target"),
                           .text = oo_built_in_target_text(name),
                           .is_built_in = true};
}

static bool is_bare_name(const char *name)
{
    return !strpbrk(name, "./");
}

static const char *identity_of(oo_arena *arena, const oo_mixed_file *file)
{
    if (file->text)
        return oo_format(arena, "%s:%s", file->is_built_in ? "built in" : "text", file->path);
    const char *resolved = oo_path_resolved(arena, file->path);
    return resolved ? resolved : file->path; /* a pipe has none */
}

/* NULL if nothing speaks against it. */
static const char *why_unreadable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return strerror(errno);
    return S_ISDIR(status.st_mode) ? strerror(EISDIR) : NULL;
}

static oo_mixed_file included_file(const reader *r, oo_parser *p)
{
    oo_token at = p->lexer.token;
    const char *name = oo_parse_quoted(&p->lexer);
    oo_mixed_file file = built_in_file(p->arena, name);
    if (file.text && (r->file.is_built_in || is_bare_name(name)))
        return file;
    /* Text may be an upload, which must not make the library read files. */
    if (r->file.text)
        oo_lex_fail(&p->lexer, at, "text from memory can include only a built-in target");
    file = (oo_mixed_file){.path = oo_path_from_file(p->arena, r->file.path, name)};
    const char *cause = why_unreadable(file.path);
    if (cause)
        oo_lex_fail(&p->lexer, at, "cannot include %s: %s", oo_quoted(p->arena, file.path), cause);
    return file;
}

/* A file is read once, however many includes lead to it. */
static void read_include(reader *r, oo_parser *p)
{
    oo_token at = p->lexer.token;
    reader *inner = OO_NEW(p->arena, reader);
    *inner = (reader){r->target, included_file(r, p), r->readers, .depth = r->depth + 1};
    const reader *earlier = oo_map_get_name(r->readers, identity_of(p->arena, &inner->file));
    if (earlier && !earlier->is_done)
        oo_lex_fail(&p->lexer, at, "the includes go round in a circle: %s leads to this file",
                    oo_quoted(p->arena, inner->file.path));
    if (earlier)
        return;
    if (r->depth == DEEPEST_INCLUDE)
        oo_lex_fail(&p->lexer, at, "includes nest deeper than the limit of %d", DEEPEST_INCLUDE);
    read_file(p->set, inner);
}

static void read_entry(reader *r, oo_parser *p)
{
    static const struct {
        const char *word;
        void (*read)(reader *r, oo_parser *p);
    } entries[] = {
        {"has", read_quirk},       {"tune", read_tuning},   {"advise", read_advice},
        {"release", read_release}, {"opsets", read_opsets}, {"newest_ir_version", read_ir_version},
        {"include", read_include},
    };
    for (int i = 0; i < OO_COUNT(entries); i++) {
        if (oo_lex_accept(&p->lexer, entries[i].word)) {
            entries[i].read(r, p);
            return;
        }
    }
    if (!oo_parse_operator_entry(p, r->target))
        oo_lex_fail_expected(&p->lexer, "supports, lacks, prefers, opsets, newest_ir_version, has, "
                                        "tune, advise, release, include or \"}\"");
}

static bool read_block(oo_parser *p, void *user)
{
    reader *r = user;
    oo_token start = p->lexer.token;
    if (!oo_lex_accept(&p->lexer, "target"))
        return false;
    if (r->name)
        oo_lex_fail(&p->lexer, start, "a file describes only one target");
    if (p->lexer.token.kind != OO_TOKEN_NAME)
        oo_lex_fail_expected(&p->lexer, "the target's name");
    r->name = oo_token_text(&p->lexer, oo_lex(&p->lexer));
    oo_lex_expect(&p->lexer, "{");
    while (!oo_lex_accept(&p->lexer, "}"))
        read_entry(r, p);
    return true;
}

static void read_file(oo_ruleset *set, reader *r)
{
    *oo_map_name_slot(r->readers, identity_of(set->ctx->arena, &r->file)) = r;
    r->file.kind = "target";
    r->file.group = r->target->rule_group;
    r->file.parse_other = read_block;
    r->file.user = r;
    oo_lexer end = oo_parse_mixed_file(set, &r->file);
    if (!r->name)
        oo_lex_fail(&end, end.token,
                    "this describes no target: it has no block \"target NAME { ... }\"");
    r->target->name = r->name;
    r->is_done = true;
}

static oo_target *read_target(oo_ruleset *set, oo_mixed_file file)
{
    oo_arena *arena = set->ctx->arena;
    oo_target *target = oo_memdup(arena, &oo_plain_target, sizeof oo_plain_target);
    target->others.arena = arena;
    /* Rules that an earlier target left in the set are not this one's. */
    target->rule_group = oo_format(arena, "target %d", oo_ruleset_all(set)->count);
    read_file(set, &(reader){target, file, .readers = &(oo_map){.arena = arena}});
    return target;
}

oo_target *oo_parse_target(oo_ruleset *set, const char *file, const char *text)
{
    return read_target(set, (oo_mixed_file){.path = file, .text = text});
}

oo_target *oo_read_target(oo_ruleset *set, const char *name)
{
    oo_arena *arena = set->ctx->arena;
    oo_names known = oo_built_in_target_names(arena);
    oo_buffer list = {.arena = arena};
    for (int i = 0; i < known.count; i++) {
        if (strcmp(known.items[i], name) == 0)
            return read_target(set, built_in_file(arena, name));
        oo_appendf(&list, "%s, ", known.items[i]);
    }
    if (is_bare_name(name) && !oo_path_resolved(arena, name))
        oo_raise(set->ctx,
                 (oo_diagnostic){
                     .status = OO_ERROR_USAGE,
                     .message = oo_format(arena, "unknown target %s", oo_quoted(arena, name)),
                     .hint = oo_format(arena, "name %sor a file", oo_buffer_text(&list)),
                 });
    const char *path = oo_strdup(arena, name), *cause = why_unreadable(path);
    if (cause)
        oo_raise(set->ctx, (oo_diagnostic){
                               .status = OO_ERROR_IO,
                               .file = path,
                               .message = oo_format(arena, "cannot read this target: %s", cause),
                           });
    return read_target(set, (oo_mixed_file){.path = path});
}

const oo_target *oo_default_target(oo_ruleset *set)
{
    return read_target(set, built_in_file(set->ctx->arena, "default"));
}
