#include "train_options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "flags.h"
#include "options.h"

#define FIELD(name) offsetof(train_options, name)

static const flag flags[] = {
    {"--pipeline", 'p', SINGLE, FIELD(pipeline), "PIPELINE",
     "the passes that make the model a training step"},
    {"--output", 'o', SINGLE, FIELD(output), "OUT", "where to write the trained model"},
    {"--data", 0, SINGLE, FIELD(data), "FILE", "safetensors, with samples along axis 0"},
    {"--input", 0, REPEATED, FIELD(feeds), "INPUT=ARRAY",
     "feed an input from an array of another name"},
    {"--batch", 0, SINGLE, FIELD(batch), "N", "samples in a step; 8, or the model's fixed number"},
    {"--epochs", 0, SINGLE, FIELD(epochs), "N", "passes over the data; 1, or enough for --steps"},
    {"--steps", 0, SINGLE, FIELD(steps), "N", "end after at most this many steps"},
    {"--seed", 0, SINGLE, FIELD(seed), "N", "of the shuffle, the held-out samples and Dropout; 0"},
    {"--no-shuffle", 0, SWITCH, FIELD(no_shuffle), "", "keep the file's order"},
    {"--validation", 0, SINGLE, FIELD(validation), "N|FRACTION",
     "hold out samples, and report their loss after each epoch"},
    {"--validation-data", 0, SINGLE, FIELD(validation_data), "FILE", "validate on this file"},
    {"--validate-every", 0, SINGLE, FIELD(validate_every), "N", "also validate every N steps"},
    {"--warmup", 0, SINGLE, FIELD(warmup), "N|FRACTION",
     "updates over which the rate rises from zero"},
    {"--schedule", 0, SINGLE, FIELD(schedule), "NAME",
     "the rate after that: constant, linear or cosine"},
    {"--log", 0, SINGLE, FIELD(log), "FILE", "CSV, or .jsonl; OUT.log.csv by default"},
    {"--no-log", 0, SWITCH, FIELD(no_log), "", "write no log"},
    {"--checkpoint", 0, SINGLE, FIELD(checkpoint), "FILE", "OUT.checkpoint.safetensors by default"},
    {"--checkpoint-every", 0, SINGLE, FIELD(checkpoint_every), "N",
     "save it every N steps, and not by the clock"},
    {"--no-checkpoint", 0, SWITCH, FIELD(no_checkpoint), "", "save none, and continue none"},
    {"--resume", 0, SWITCH, FIELD(resume), "", "continue the checkpoint, even of a finished run"},
    {"--restart", 0, SWITCH, FIELD(restart), "", "discard the checkpoint and start afresh"},
    {"--export", 0, SINGLE, FIELD(export_pipeline), "PIPELINE",
     "the passes to run on the result, in place of merge-lora"},
    {"--adapter", 0, SINGLE, FIELD(adapter), "PATH",
     "also write the adapter: a PEFT folder, or .onnx_adapter"},
    {"--threads", 0, SINGLE, FIELD(threads), "N", "how many threads onnxruntime uses"},
    {"--provider", 0, REPEATED, FIELD(providers), "NAME[:K=V,...]",
     "an execution provider of onnxruntime, with its options"},
    {"--session-option", 0, REPEATED, FIELD(session_options), "K=V",
     "one of onnxruntime's configuration entries"},
    {"--target", 0, SINGLE, FIELD(target), "TARGET", "make the step and the result suit a runtime"},
    {"--rules", 0, REPEATED, FIELD(rule_files), "FILE", "add the rules of a file"},
    {"--plugin", 0, REPEATED, FIELD(plugins), "FILE", "load passes and rule helpers"},
    {"--quiet", 'q', SWITCH, FIELD(quiet), "", "no summary and no progress"},
    {"--help", 'h', SWITCH, FIELD(help), "", "show this text"},
};

void print_train_help(FILE *stream)
{
    fputs("onnxopt train trains a model on onnxruntime, and writes it as an inference model.\n"
          "\n"
          "Usage:\n"
          "  onnxopt train [-p PIPELINE] MODEL --data FILE -o OUT [options]\n"
          "\n"
          "FILE has an array for each input. Without PIPELINE, MODEL must be a training step.\n"
          "After an interrupt or a kill, the same command continues from its checkpoint.\n"
          "\n"
          "Options:\n",
          stream);
    print_flags(stream, (flag_table){flags, COUNT(flags)});
    fputs("\n"
          "Example:\n"
          "  onnxopt train -p 'lora(rank=8),loss(kind=next-token),joint,optimizer(kind=adamw)' \\\n"
          "      model.onnx --data tokens.safetensors --batch 4 --epochs 2 -o tuned.onnx\n",
          stream);
}

/* Zero if `text` is NULL. */
static uint64_t parse_whole(console *c, const char *name, const char *text, uint64_t least,
                            uint64_t most)
{
    if (!text)
        return 0;
    char *end = NULL;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < least)
        fail_usage(c, "%s needs a whole number of at least %" PRIu64 ", not %s", name, least,
                   quoted(c, text));
    if (errno == ERANGE || value > most)
        fail_usage(c, "%s can be at most %" PRIu64, name, most);
    return value;
}

static int64_t parse_count(console *c, const char *name, const char *text)
{
    return (int64_t)parse_whole(c, name, text, 1, INT64_MAX);
}

static uint64_t parse_seed(console *c, const train_options *chosen)
{
    return parse_whole(c, "--seed", chosen->seed, 0, UINT64_MAX);
}

static void refuse_both(console *c, bool first, bool second, const char *names)
{
    if (first && second)
        fail_usage(c, "%s exclude each other", names);
}

/* No file can lie beside a device or a pipe. */
static const char *beside_output(console *c, const char *output, const char *ending)
{
    struct stat status;
    if (strcmp(output, "-") == 0 || strcmp(output, "/dev/stdout") == 0 ||
        strncmp(output, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
        (stat(output, &status) == 0 && !S_ISREG(status.st_mode)))
        return NULL;
    return format_text(c, "%s%s", output, ending);
}

train_options parse_train_options(console *c, int argc, char **argv)
{
    train_options chosen = {0};
    string_list files = parse_flags(c, (flag_table){flags, COUNT(flags)}, &chosen, argc, argv);
    if (chosen.help)
        return chosen;
    if (files.count > 1)
        fail_usage(c, "one model at a time: %s is one file too many", quoted(c, files.items[1]));
    if (!files.count)
        fail_usage(c, "no model is given");
    if (!chosen.data)
        fail_usage(c, "no data is given: name it with --data FILE");
    if (!chosen.output)
        fail_usage(c, "no output is given: name it with -o OUT");
    if (strcmp(chosen.output, "-") == 0 && isatty(fileno(c->out)))
        fail_usage(c, "-o - writes binary, which a terminal cannot show");
    refuse_both(c, chosen.resume, chosen.restart, "--resume and --restart");
    refuse_both(c, chosen.log, chosen.no_log, "--log and --no-log");
    refuse_both(c, chosen.checkpoint || chosen.checkpoint_every || chosen.resume,
                chosen.no_checkpoint, "--no-checkpoint and the other options for checkpoints");
    chosen.input = files.items[0];
    if (!chosen.pipeline)
        chosen.pipeline = "none";
    if (!chosen.log && !chosen.no_log)
        chosen.log = beside_output(c, chosen.output, ".log.csv");
    if (!chosen.checkpoint && !chosen.no_checkpoint)
        chosen.checkpoint = beside_output(c, chosen.output, ".checkpoint.safetensors");
    return chosen;
}

/* Adds the two sides of KEY=VALUE to the list. */
static void split_pair(console *c, const char *name, const char *text, string_list *sides)
{
    int size = (int)strcspn(text, "=");
    if (!size || !text[size])
        fail_usage(c, "%s needs NAME=VALUE, not %s", name, quoted(c, text));
    append_string(c, sides, format_text(c, "%.*s", size, text));
    append_string(c, sides, text + size + 1);
}

static string_list split_pairs(console *c, const char *name, string_list texts)
{
    string_list sides = {0};
    for (int i = 0; i < texts.count; i++)
        split_pair(c, name, texts.items[i], &sides);
    return sides;
}

static void add_provider(console *c, onnxopt_trainer *trainer, const char *text)
{
    char *rest = format_text(c, "%s", text);
    const char *name = strsep(&rest, ":");
    string_list sides = {0};
    while (rest)
        split_pair(c, "an option of --provider", strsep(&rest, ","), &sides);
    need_success(c, onnxopt_trainer_add_provider(trainer, name, sides.items, sides.count));
}

void configure_trainer(console *c, const train_options *chosen, onnxopt_trainer *trainer)
{
    int threads = (int)parse_whole(c, "--threads", chosen->threads, 0, INT_MAX);
    need_success(c, onnxopt_trainer_set_threads(trainer, threads));
    need_success(c, onnxopt_trainer_set_seed(trainer, parse_seed(c, chosen)));
    need_success(c, onnxopt_trainer_return_outputs(trainer, false));
    for (int i = 0; i < chosen->providers.count; i++)
        add_provider(c, trainer, chosen->providers.items[i]);
    string_list sides = split_pairs(c, "--session-option", chosen->session_options);
    for (int i = 0; i < sides.count; i += 2)
        need_success(
            c, onnxopt_trainer_set_session_option(trainer, sides.items[i], sides.items[i + 1]));
}

static double parse_share(console *c, const char *name, const char *text)
{
    return text ? parse_number(c, name, text) : 0;
}

void configure_fit(console *c, const train_options *chosen, onnxopt_fit *fit)
{
    string_list sides = split_pairs(c, "--input", chosen->feeds);
    for (int i = 0; i < sides.count; i += 2)
        need_success(c, onnxopt_fit_feed(fit, sides.items[i], sides.items[i + 1]));
    onnxopt_fit_set_batch(fit, parse_count(c, "--batch", chosen->batch));
    int64_t epochs = parse_count(c, "--epochs", chosen->epochs);
    onnxopt_fit_set_length(fit, epochs, parse_count(c, "--steps", chosen->steps));
    onnxopt_fit_set_seed(fit, parse_seed(c, chosen));
    onnxopt_fit_shuffle(fit, !chosen->no_shuffle);
    onnxopt_fit_hold_out(fit, parse_share(c, "--validation", chosen->validation));
    need_success(c, onnxopt_fit_set_validation_data(fit, chosen->validation_data));
    onnxopt_fit_validate_every(fit, parse_count(c, "--validate-every", chosen->validate_every));
    need_success(c, onnxopt_fit_set_schedule(fit, chosen->schedule,
                                             parse_share(c, "--warmup", chosen->warmup)));
    need_success(c, onnxopt_fit_set_log(fit, chosen->log));
    onnxopt_resume resume = chosen->resume    ? ONNXOPT_RESUME_ALWAYS
                            : chosen->restart ? ONNXOPT_RESUME_NEVER
                                              : ONNXOPT_RESUME_UNFINISHED;
    int64_t every = parse_count(c, "--checkpoint-every", chosen->checkpoint_every);
    need_success(c, onnxopt_fit_set_checkpoint(fit, chosen->checkpoint, every, resume));
    need_success(
        c, onnxopt_fit_set_output(fit, chosen->output, chosen->export_pipeline, chosen->adapter));
}
