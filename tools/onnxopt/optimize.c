/* The main command: load, run a pipeline, write. */
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check_report.h"
#include "commands.h"
#include "help.h"
#include "interrupts.h"
#include "report.h"

typedef struct {
    int argc;
    char **argv;
    console *c;
    options chosen;
    report facts;
} job;

/* The passes of a repeat run many times, and get one line. */
static void add_time(report *facts, const char *name, double seconds)
{
    for (int i = 0; i < facts->time_count; i++) {
        if (strcmp(facts->times[i].name, name) == 0) {
            facts->times[i].seconds += seconds;
            return;
        }
    }
    facts->times[facts->time_count++] = (stage_time){name, seconds};
}

/* One for each pass, and for loading, checking and saving. */
static stage_time *room_for_times(console *c)
{
    size_t passes = 0;
    while (onnxopt_pass_name(c->context, passes))
        passes++;
    return allocate(c, passes + 3, sizeof(stage_time));
}

static bool write_stream(void *stream, const void *data, size_t size)
{
    fwrite(data, 1, size, stream);
    return true;
}

static onnxopt_status after_pass(void *user, onnxopt_model *model, const char *pass, double seconds)
{
    job *j = user;
    add_time(&j->facts, pass, seconds);
    for (int i = 0; i < j->chosen.print_after.count; i++) {
        const char *name = j->chosen.print_after.items[i];
        if (strcmp(name, "all") == 0 || strcmp(name, pass) == 0) {
            clear_progress(j->c);
            fprintf(j->c->err, "# after %s\n", pass);
            return onnxopt_write(model, ONNXOPT_FORMAT_SHORT_TEXT, write_stream, j->c->err, NULL);
        }
    }
    return ONNXOPT_OK;
}

static bool is_html(const char *output)
{
    const char *ending = output ? strrchr(output, '.') : NULL;
    return ending && strcasecmp(ending, ".html") == 0;
}

static void add_target_and_rules(job *j)
{
    if (j->chosen.target)
        need_success(j->c, onnxopt_set_target(j->c->context, j->chosen.target));
    for (int i = 0; i < j->chosen.rule_files.count; i++)
        need_success(j->c, onnxopt_add_rule_file(j->c->context, j->chosen.rule_files.items[i]));
}

static onnxopt_pipeline *make_pipeline(job *j)
{
    console *c = j->c;
    const options *chosen = &j->chosen;
    for (int i = 0; i < chosen->print_after.count; i++)
        if (strcmp(chosen->print_after.items[i], "all") != 0)
            need(c, onnxopt_describe_pass(c->context, chosen->print_after.items[i]));
    add_target_and_rules(j);

    onnxopt_pipeline *pipeline = need(c, onnxopt_pipeline_new(c->context, chosen->pipeline));
    onnxopt_pipeline_after_pass(pipeline, after_pass, j);
    onnxopt_pipeline_verify_each(pipeline, chosen->verify_each);
    onnxopt_pipeline_record_stages(pipeline, is_html(chosen->output));
    need_success(c, onnxopt_pipeline_explain(pipeline, chosen->explained_rule));
    onnxopt_pipeline_check(pipeline, chosen->check);
    need_success(c, onnxopt_pipeline_check_inputs(pipeline, chosen->check_inputs));
    need_success(c, onnxopt_pipeline_check_tolerance(pipeline, chosen->relative_tolerance,
                                                     chosen->absolute_tolerance));
    return pipeline;
}

/* What a check found is shown before the error, too. */
static void run_pipeline(job *j, onnxopt_model *model)
{
    console *c = j->c;
    onnxopt_status status = onnxopt_pipeline_run(j->facts.pipeline, model);
    const onnxopt_check_result *check = onnxopt_pipeline_check_result(j->facts.pipeline);
    if (status != ONNXOPT_OK && check && !c->quiet) {
        clear_progress(c);
        print_check(c, check);
    }
    need_success(c, status);
    if (!onnxopt_has_temporary_files(c->context))
        release_interrupts();
    if (check)
        add_time(&j->facts, "check", check->seconds);
}

static bool is_standard_output(const char *output)
{
    return output && strcmp(output, "-") == 0;
}

/* PowerShell redirects through a pipe, but so does a pager, so a pipe gets only a note. */
static void mention_abbreviation(job *j)
{
    static const char message[] =
        "the text is abbreviated: it lacks the weights and is not a model; save one with -o FILE";
    const char *file = strcmp(j->chosen.input, "-") == 0 ? "<stdin>" : j->chosen.input;
    struct stat status;
    if (fstat(fileno(j->c->out), &status) != 0)
        return;
    if (S_ISREG(status.st_mode))
        warn(j->c, &(onnxopt_diagnostic){.file = file, .message = message});
    else if (!S_ISCHR(status.st_mode))
        need_success(j->c, onnxopt_pipeline_add_note(j->facts.pipeline, message));
}

/* False if the reader has left. */
static bool print_model(job *j, onnxopt_model *model)
{
    console *c = j->c;
    need_success(c, onnxopt_protect_inputs(c->context, fileno(c->out), "/dev/stdout"));
    onnxopt_format format = j->chosen.output ? ONNXOPT_FORMAT_BINARY : ONNXOPT_FORMAT_SHORT_TEXT;
    bool abbreviated = false;
    onnxopt_status status = onnxopt_write(model, format, write_output, c, &abbreviated);
    bool delivered = flush_output(c); /* which knows best why a write failed */
    need_success(c, status);
    if (delivered && abbreviated)
        mention_abbreviation(j);
    return delivered;
}

/* A reader that leaves early ends the command as a success, so the other files are still due. */
static bool write_outputs(job *j, onnxopt_model *model)
{
    console *c = j->c;
    const char *output = j->chosen.output;
    if (j->chosen.dry_run) {
        onnxopt_discard_outputs(c->context);
        release_interrupts();
        return true;
    }
    bool prints = !output || is_standard_output(output);
    bool delivered = !prints || print_model(j, model);
    hold_interrupts();
    if (!prints)
        need_success(c, onnxopt_save(model, output));
    need_success(c, onnxopt_commit_outputs(c->context));
    release_interrupts();
    j->facts.values = onnxopt_saved_initial_values(model);
    if (j->facts.values)
        need_success(c, onnxopt_pipeline_add_note(j->facts.pipeline, j->facts.values->text));
    return delivered;
}

static void optimize(job *j)
{
    console *c = j->c;
    const options *chosen = &j->chosen;
    if (is_standard_output(chosen->output) && !chosen->dry_run && isatty(fileno(c->out)))
        fail_usage(c, "-o - writes binary, which a terminal cannot show; leave it out for text");
    j->facts = (report){.chosen = chosen, .pipeline = make_pipeline(j), .times = room_for_times(c)};

    double start = seconds_now();
    onnxopt_model *model = need(c, onnxopt_load(c->context, chosen->input));
    add_time(&j->facts, "load", seconds_now() - start);

    need_success(c, chosen->dry_run ? onnxopt_begin_dry_run(c->context)
                                    : onnxopt_begin_outputs(c->context));
    run_pipeline(j, model);

    start = seconds_now();
    bool delivered = write_outputs(j, model);
    if (!chosen->dry_run)
        add_time(&j->facts, "save", seconds_now() - start);
    if (delivered)
        print_report(c, &j->facts);
}

static void run_job(console *c, void *argument)
{
    job *j = argument;
    j->chosen = parse_options(c, j->argc, j->argv);
    c->quiet = j->chosen.quiet || j->chosen.json;
    c->json = j->chosen.json;
    for (int i = 0; i < j->chosen.plugins.count; i++)
        need_success(c, onnxopt_load_plugin(c->context, j->chosen.plugins.items[i]));
    if (j->chosen.list_operators)
        add_target_and_rules(j);
    if (j->chosen.help)
        print_help(c, j->chosen.help_topic);
    else if (j->chosen.version)
        fprintf(c->out, "onnxopt %s\n", onnxopt_version());
    else if (j->chosen.list_passes)
        print_passes(c);
    else if (j->chosen.list_operators)
        print_operators(c);
    else if (j->chosen.list_targets)
        print_targets(c);
    else
        optimize(j);
}

int command_optimize(int argc, char **argv, FILE *out, FILE *err)
{
    console c = {.out = out, .err = err};
    return console_run(&c, run_job, &(job){.argc = argc, .argv = argv, .c = &c});
}
