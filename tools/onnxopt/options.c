#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "flags.h"

#define FIELD(name) offsetof(options, name)

static const flag flags[] = {
    {"--pipeline", 'p', SINGLE, FIELD(pipeline), "PIPELINE",
     "the passes to run; simplify by default"},
    {"--output", 'o', SINGLE, FIELD(output), "OUT",
     "where to write; - is binary on standard output"},
    {"--target", 0, SINGLE, FIELD(target), "TARGET",
     "make the result suit a runtime: a built-in name, or a file"},
    {"--dry-run", 0, SWITCH, FIELD(dry_run), "", "run the pipeline and report, but write nothing"},
    {"--rules", 0, REPEATED, FIELD(rule_files), "FILE",
     "add decompositions, gradients and rewrites from a rule file"},
    {"--explain", 0, SINGLE, FIELD(explained_rule), "RULE",
     "say where a rule nearly matched, and why it did not"},
    {"--plugin", 0, REPEATED, FIELD(plugins), "FILE",
     "load passes and rule helpers from a shared library"},
    {"--quiet", 'q', SWITCH, FIELD(quiet), "", "no summary and no progress"},
    {"--json", 0, SWITCH, FIELD(json), "", "the summary, warnings and errors as one JSON object"},
    {"--stats", 0, SWITCH, FIELD(stats), "", "show how often each rule fired"},
    {"--time-passes", 0, SWITCH, FIELD(time_passes), "", "show the time that each pass took"},
    {"--print-after", 0, REPEATED, FIELD(print_after), "PASS",
     "print the model to standard error after that pass, or all"},
    {"--verify-each", 0, SWITCH, FIELD(verify_each), "", "check the model after every pass"},
    {"--check", 0, SWITCH, FIELD(check), "",
     "compare the results before and after, on onnxruntime"},
    {"--check-inputs", 0, SINGLE, FIELD(check_inputs), "FILE",
     "check on these inputs, from .npz or safetensors"},
    {"--rtol", 0, SINGLE, FIELD(rtol), "X", "the check's relative tolerance"},
    {"--atol", 0, SINGLE, FIELD(atol), "X", "the check's absolute tolerance"},
    {"--list-passes", 0, SWITCH, FIELD(list_passes), "", "list the passes"},
    {"--list-operators", 0, SWITCH, FIELD(list_operators), "",
     "list what can be done with each operator"},
    {"--list-targets", 0, SWITCH, FIELD(list_targets), "", "list the built-in targets"},
    {"--help", 'h', SWITCH, FIELD(help), "[PASS]", "show this text, or a pass's options"},
    {"--version", 0, SWITCH, FIELD(version), "", "show the version"},
};

void print_options(FILE *stream)
{
    print_flags(stream, (flag_table){flags, COUNT(flags)});
}

static void set_files(console *c, options *chosen, string_list files)
{
    int most = chosen->output ? 1 : 2;
    if (files.count == 0)
        fail_usage(c, "no model is given");
    if (files.count > most)
        fail_usage(c, "one model at a time: %s is one file too many", quoted(c, files.items[most]));
    chosen->input = files.items[0];
    if (files.count < 2)
        return;
    chosen->output = files.items[1];
    struct stat status;
    if (lstat(chosen->output, &status) == 0)
        fail_usage(c, "%s exists; to replace it, name it with -o", quoted(c, chosen->output));
}

double parse_number(console *c, const char *name, const char *text)
{
    char *end = NULL;
    errno = 0;
    double value = strtod(text, &end);
    bool decimal = end != text && !*end && !isspace((unsigned char)*text) && !strpbrk(text, "xX");
    if (!decimal || (errno == ERANGE && isinf(value)) || !(value >= 0))
        fail_usage(c, "%s needs a number that is not negative", name);
    return value;
}

static void settle_check(console *c, options *chosen)
{
    chosen->check |= chosen->check_inputs != NULL;
    if (!chosen->check && (chosen->rtol || chosen->atol))
        fail_usage(c, "--rtol and --atol need --check");
    chosen->relative_tolerance = chosen->rtol ? parse_number(c, "--rtol", chosen->rtol) : -1;
    chosen->absolute_tolerance = chosen->atol ? parse_number(c, "--atol", chosen->atol) : -1;
}

options parse_options(console *c, int argc, char **argv)
{
    options chosen = {0};
    string_list files = parse_flags(c, (flag_table){flags, COUNT(flags)}, &chosen, argc, argv);
    settle_check(c, &chosen);
    if (!chosen.pipeline)
        chosen.pipeline = "simplify";
    if (chosen.help)
        chosen.help_topic = files.count > 0 ? files.items[0] : NULL;
    else if (!chosen.list_passes && !chosen.list_operators && !chosen.list_targets &&
             !chosen.version)
        set_files(c, &chosen, files);
    return chosen;
}
