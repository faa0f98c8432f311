/* The main command: load, run a pipeline, write. */
#include <string.h>
#include <unistd.h>

#include "api/api.h"
#include "base/clock.h"
#include "io/files/path.h"
#include "io/files/transaction.h"
#include "io/picture/picture.h"
#include "passes/manager/explain.h"
#include "passes/manager/pipeline.h"
#include "passes/manager/rule_groups.h"
#include "tools/onnxopt/check_report.h"
#include "tools/onnxopt/commands.h"
#include "tools/onnxopt/help.h"
#include "tools/onnxopt/report.h"

typedef struct {
    int argc;
    char **argv;
    console *c;
    options chosen;
    report facts;
} job;

/* The passes of a repeat run many times, and get one line. */
static void add_time(job *j, const char *name, double seconds)
{
    for (int i = 0; i < j->facts.times.count; i++) {
        if (strcmp(j->facts.times.items[i].name, name) == 0) {
            j->facts.times.items[i].seconds += seconds;
            return;
        }
    }
    OO_PUSH(j->c->ctx->arena, &j->facts.times, (stage_time){name, seconds});
}

static void write_stream(void *stream, const void *data, size_t size)
{
    fwrite(data, 1, size, stream);
}

static void record_stage(const job *j, oo_model *model, const char *title, double seconds)
{
    if (j->chosen.output && oo_path_ends_with(j->chosen.output, ".html"))
        oo_record_stage(model, title, seconds);
}

static void after_pass(void *user, const oo_pass *pass, oo_model *model, double seconds)
{
    job *j = user;
    add_time(j, pass->name, seconds);
    record_stage(j, model, pass->name, seconds);
    for (int i = 0; i < j->chosen.print_after.count; i++) {
        const char *name = j->chosen.print_after.items[i];
        if (strcmp(name, "all") == 0 || strcmp(name, pass->name) == 0) {
            clear_progress(j->c);
            fprintf(j->c->err, "# after %s\n", pass->name);
            oo_print_model(model, (oo_sink){write_stream, j->c->err}, true);
            return;
        }
    }
}

static void configure(job *j, oo_session *session)
{
    const options *chosen = &j->chosen;
    for (int i = 0; i < chosen->print_after.count; i++)
        if (strcmp(chosen->print_after.items[i], "all") != 0)
            oo_require_pass(session, chosen->print_after.items[i]);
    for (int i = 0; i < chosen->rule_files.count; i++)
        oo_read_rule_file(session->ctx, oo_session_rules(session), chosen->rule_files.items[i],
                          OO_USER_REWRITES);
    session->explained_rule = chosen->explained_rule;
    session->verify_each = chosen->verify_each;
    session->after_pass = after_pass;
    session->user = j;
}

static bool is_standard_output(const char *output)
{
    return output && strcmp(output, "-") == 0;
}

/* PowerShell redirects through a pipe, but so does a pager, so a pipe gets only a note. */
static void mention_abbreviation(const job *j, oo_session *session)
{
    static const char message[] =
        "the text is abbreviated: it lacks the weights and is not a model; save one with -o FILE";
    struct stat status;
    if (fstat(fileno(j->c->out), &status) != 0)
        return;
    if (S_ISREG(status.st_mode))
        oo_warn(j->c->ctx, "%s", message);
    else if (!S_ISCHR(status.st_mode))
        OO_PUSH(j->c->ctx->arena, &session->reports, message);
}

typedef struct {
    job *j;
    oo_session *session;
    oo_model *model;
} printing;

static void print_model(void *argument)
{
    const printing *call = argument;
    console *c = call->j->c;
    oo_sink sink = console_sink(c);
    oo_protect_from_stream(c->ctx, "/dev/stdout", fileno(c->out));
    bool abbreviated = false;
    if (call->j->chosen.output) {
        oo_bytes bytes = oo_save_memory(c->ctx->arena, call->model);
        sink.write(sink.user, bytes.data, bytes.size);
    } else {
        abbreviated = oo_print_model(call->model, sink, true);
    }
    flush_output(c);
    if (abbreviated)
        mention_abbreviation(call->j, call->session);
}

static void write_outputs(job *j, oo_session *session, oo_transaction *outputs, oo_model *model)
{
    console *c = j->c;
    const char *output = j->chosen.output;
    bool prints = !output || is_standard_output(output);
    /* A reader that leaves early ends the command as a success, so the other files are still due.
     */
    if (prints && oo_protect(c->ctx, print_model, &(printing){j, session, model}) != OO_OK &&
        !c->reader_gone)
        oo_raise(c->ctx, c->ctx->error);
    bool reader_gone = c->reader_gone;
    c->reader_gone = false;
    hold_interrupts();
    if (!prints)
        oo_write_model(outputs, model, output);
    oo_transaction_commit(outputs, false);
    release_interrupts();
    c->reader_gone = reader_gone;
    if (reader_gone)
        oo_raise(c->ctx, c->ctx->error);
}

typedef struct {
    oo_check *check;
    oo_session *session;
    const oo_pipeline *pipeline;
    oo_model *result;
} check_call;

static void finish_check(void *argument)
{
    const check_call *call = argument;
    oo_check_finish(call->check, call->session, call->pipeline, call->result);
}

/* What was found is shown before the error, too. */
static void check_result(job *j, check_call call)
{
    console *c = j->c;
    double start = oo_seconds();
    oo_transaction_start_replay(c->ctx->transaction);
    hold_interrupts();
    if (oo_protect(c->ctx, finish_check, &call) != OO_OK) {
        oo_diagnostic error = c->ctx->error;
        clear_progress(c);
        if (!c->quiet)
            print_check(c->err, c->ctx->arena, call.check);
        oo_raise(c->ctx, error);
    }
    if (!oo_has_temporary_files(c->ctx))
        release_interrupts();
    add_time(j, "check", oo_seconds() - start);
}

static void optimize(job *j, oo_session *session)
{
    console *c = j->c;
    const options *chosen = &j->chosen;
    if (is_standard_output(chosen->output) && isatty(fileno(c->out)))
        fail_usage(c, "-o - writes binary, which a terminal cannot show; leave it out for text");
    configure(j, session);
    const oo_pipeline *pipeline = oo_parse_pipeline(session, chosen->pipeline);
    bool summarize = chosen->json || !chosen->quiet;
    j->facts = (report){.chosen = chosen, .session = session};

    double start = oo_seconds();
    oo_model *model = oo_load_file(c->ctx, chosen->input);
    add_time(j, "load", oo_seconds() - start);
    record_stage(j, model, "input", -1);
    if (summarize)
        j->facts.before = oo_summarize(c->ctx->arena, model);
    if (chosen->check)
        j->facts.check =
            oo_check_begin(model, chosen->input, chosen->check_inputs, chosen->tolerance);

    oo_transaction *outputs = oo_transaction_begin(c->ctx);
    oo_run_pipeline(session, pipeline, model);
    oo_report_explanation(session);
    if (chosen->check)
        check_result(j, (check_call){j->facts.check, session, pipeline, model});

    if (summarize)
        j->facts.after = oo_summarize(c->ctx->arena, model);
    start = oo_seconds();
    write_outputs(j, session, outputs, model);
    add_time(j, "save", oo_seconds() - start);
    print_report(c, &j->facts);
}

static void run_job(console *c, void *argument)
{
    job *j = argument;
    j->chosen = parse_options(c, j->argc, j->argv);
    c->quiet = j->chosen.quiet || j->chosen.json;
    c->json = j->chosen.json;
    oo_session *session = oo_session_new(c->ctx);
    for (int i = 0; i < j->chosen.plugins.count; i++)
        oo_load_plugin(session, j->chosen.plugins.items[i]);
    if (j->chosen.help)
        print_help(c->out, session, j->chosen.help_topic);
    else if (j->chosen.version)
        fputs("onnxopt " ONNXOPT_VERSION "\n", c->out);
    else if (j->chosen.list_passes)
        print_passes(c->out, session);
    else if (j->chosen.list_operators)
        print_operators(c->out, session);
    else
        optimize(j, session);
}

int command_optimize(int argc, char **argv, FILE *out, FILE *err)
{
    console c = {.out = out, .err = err};
    return console_run(&c, run_job, &(job){.argc = argc, .argv = argv, .c = &c});
}
