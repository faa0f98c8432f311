/* Fails each allocation of whole jobs in turn. The linker sends the library's calls of malloc here
 * (tests/tests.cmake), so those of yajl, uthash and protobuf-c count too. */
#include "include/onnxopt.h"
#include "tests/unit/support.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *__real_malloc(size_t size);
void *__real_realloc(void *block, size_t size);
int __real_posix_memalign(void **block, size_t alignment, size_t size);
void __real_free(void *block);

static bool counting;
static long until_failure, live;

static bool fails_now(void)
{
    if (!counting || until_failure-- != 0)
        return false;
    errno = ENOMEM;
    return true;
}

void *__wrap_malloc(size_t size)
{
    if (fails_now())
        return NULL;
    live += counting;
    return __real_malloc(size);
}

void *__wrap_realloc(void *block, size_t size)
{
    if (fails_now())
        return NULL;
    live += counting && !block;
    return __real_realloc(block, size);
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size)
{
    if (fails_now())
        return ENOMEM;
    live += counting;
    return __real_posix_memalign(block, alignment, size);
}

void __wrap_free(void *block)
{
    live -= counting && block;
    __real_free(block);
}

static const char model_text[] =
    "<ir_version: 10, opset_import: [\"\" : 18, \"local\" : 1]>"
    "g (float[N,2] x, bool c) => (float[N,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {5,6}> {"
    "  h = Gemm (x, w, b)"
    "  a = local.Act (h)"
    "  y = If (c) <then_branch = t () => (float[N,2] p) { p = Softmax (a) },"
    "              else_branch = e () => (float[N,2] q) { q = Neg (a) }>"
    "}"
    "<domain: \"local\", opset_import: [\"\" : 18]> Act (v) => (r) { r = Softsign (v) }";

static onnxopt_status double_negations(onnxopt_graph *graph, const onnxopt_options *options,
                                       void *context)
{
    (void)options;
    onnxopt_pattern *pattern = onnxopt_pattern_new(context, "Neg(x)");
    for (onnxopt_node *node = onnxopt_first_node(graph); node; node = onnxopt_next_node(node)) {
        onnxopt_value *x = NULL;
        if (!onnxopt_match(pattern, node, (const char *[]){"x"}, &x, 1))
            continue;
        onnxopt_value *negated = onnxopt_build(onnxopt_build_before(node), "Neg", &x, 1);
        onnxopt_set_input(node, 0, negated);
    }
    return onnxopt_error(context) ? onnxopt_error(context)->status : ONNXOPT_OK;
}

static bool prepare(onnxopt_context *context)
{
    static const char rules[] = "rule sign exact { Softsign(x) => x / (Abs(x) + 1) }";
    return onnxopt_add_rules(context, "mine", rules) == ONNXOPT_OK &&
           onnxopt_register_pass(context, "double-negations", "", NULL, double_negations,
                                 context) == ONNXOPT_OK;
}

static bool just_run(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    (void)context;
    return onnxopt_run(model, pipeline) == ONNXOPT_OK;
}

static bool discard(void *user, const void *data, size_t size)
{
    (void)user, (void)data, (void)size;
    return true;
}

static onnxopt_status print_model(void *user, onnxopt_model *model, const char *pass,
                                  double seconds)
{
    (void)pass, (void)seconds;
    return onnxopt_write(model, ONNXOPT_FORMAT_SHORT_TEXT, discard, user, NULL);
}

static bool compare(onnxopt_contents *before, onnxopt_contents *after)
{
    return onnxopt_describe(after) && onnxopt_describe_json(after) &&
           onnxopt_diff_json(onnxopt_compare(before, after, 0, 0));
}

static bool run_and_inspect(onnxopt_context *context, onnxopt_model *model, const char *text)
{
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(context, text);
    onnxopt_pipeline_verify_each(pipeline, true);
    onnxopt_pipeline_record_stages(pipeline, true);
    onnxopt_pipeline_after_pass(pipeline, print_model, NULL);
    if (onnxopt_pipeline_explain(pipeline, "sign") ||
        onnxopt_pipeline_check_inputs(pipeline, "unused") ||
        onnxopt_pipeline_run(pipeline, model) || onnxopt_pipeline_add_note(pipeline, "mine") ||
        !onnxopt_pipeline_report(pipeline) || !onnxopt_pipeline_report_json(pipeline))
        return false;
    for (onnxopt_format format = ONNXOPT_FORMAT_BINARY; format <= ONNXOPT_FORMAT_HTML; format++)
        if (onnxopt_write(model, format, discard, NULL, NULL))
            return false;
    onnxopt_contents *original = onnxopt_model_contents(
        onnxopt_load_memory(context, model_text, sizeof model_text - 1, NULL));
    return original && compare(original, onnxopt_model_contents(model)) &&
           compare(original, onnxopt_load_contents(context, "weights"));
}

static bool read_catalog(onnxopt_context *context, onnxopt_model *model, const char *pass)
{
    (void)model;
    for (onnxopt_escape_style style = 0; style <= ONNXOPT_ESCAPE_JSON; style++)
        if (!onnxopt_escape(context, "a\"\xff", style))
            return false;
    return onnxopt_nearest(context, "word", &pass, 1) && onnxopt_describe_pass(context, pass) &&
           onnxopt_pass_rules(context, pass) && onnxopt_list_operators(context);
}

static const onnxopt_type *same_type(onnxopt_context *context, const onnxopt_node *node,
                                     size_t output, void *user)
{
    (void)context, (void)output, (void)user;
    return onnxopt_value_type(onnxopt_node_input(node, 0));
}

static const onnxopt_tensor *same_tensor(onnxopt_context *context, const onnxopt_node *node,
                                         const onnxopt_tensor *const *inputs, size_t output,
                                         void *user)
{
    (void)context, (void)node, (void)output, (void)user;
    return inputs[0];
}

static bool declare_operators(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    static const char rules[] =
        "pattern layer(x, w, b) = Gemm(x, w, b) where rank(w) == 2 "
        "operator com.acme.Layer(x, w: weight, b) => x * ReduceSum(w) + b "
        "rule fuse exact { layer(x, w, b) => com.acme.Layer(x, w, com.acme.Same(b)) }";
    return !onnxopt_add_rules(context, "operators", rules) &&
           !onnxopt_declare_operator(context, "com.acme.Same(x)", same_type, same_tensor, NULL) &&
           !onnxopt_run(model, pipeline);
}

static bool use_golden(onnxopt_context *context, onnxopt_model *model, const char *printed)
{
    (void)model;
    static const char text[] = "# RUN: onnxopt %s\n";
    int file = creat("golden", 0600);
    /* Check's assertions allocate, so they cannot stand here. */
    if (write(file, text, strlen(text)) < 0 || close(file) != 0)
        abort();
    const onnxopt_golden *golden = onnxopt_read_golden(context, "golden");
    bool done =
        onnxopt_golden_diff(golden, printed) && onnxopt_bless_golden(golden, printed) == ONNXOPT_OK;
    return unlink("golden") == 0 && done;
}

static bool append_itself(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    bool done = !onnxopt_save(model, "second") && just_run(context, model, pipeline);
    (void)unlink("second");
    return done;
}

static bool exchange_adapter(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    static const char named[] = "<ir_version: 10, opset_import: [\"\" : 18]>"
                                "g (float[N,2] x) => (float[N,2] y)"
                                "<float[2,2] \"fc.weight\" = {1,2,3,4}>"
                                "{ y = Gemm <transB = 1> (x, \"fc.weight\") }";
    model = onnxopt_load_memory(context, named, sizeof named - 1, NULL);
    bool done = model && just_run(context, model, "lora,save-adapter(file=.),merge-lora") &&
                just_run(context, model, pipeline);
    (void)unlink("adapter_config.json");
    (void)unlink("adapter_model.safetensors");
    (void)unlink("a.onnx_adapter");
    return done;
}

static bool make_trainer(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    onnxopt_trainer *trainer = onnxopt_trainer_new(model, onnxopt_pipeline_new(context, pipeline));
    return trainer && !onnxopt_trainer_set_session_option(trainer, "key", "value") &&
           onnxopt_fit_new(trainer, "data");
}

/* Two commands, of which the second carries over the initial values that the first has saved. */
static bool aim_at_target(onnxopt_context *context, onnxopt_model *model, const char *pipeline)
{
    static const char target[] = "target t { include \"default\" has defaults_cannot_be_fed "
                                 "lacks Neg where rank(x) == 2 } "
                                 "rule by_product exact { Neg(x) => x * -1 }";
    static const char small[] = "<ir_version: 10, opset_import: [\"\" : 18]>"
                                "g (float[2] x) => (float[2] y) <float[2,2] w = {1,2,3,4}>"
                                "{ y = MatMul (x, w) }";
    if (onnxopt_set_target_text(context, "t", target) || onnxopt_run(model, "none"))
        return false;
    model = onnxopt_load_memory(context, small, sizeof small - 1, NULL);
    bool done = model && !onnxopt_run(model, "joint") && !onnxopt_save(model, "joint");
    model = done ? onnxopt_load(context, "joint") : NULL;
    done = model && !onnxopt_run(model, pipeline) && !onnxopt_save(model, "step");
    const char *files[] = {"joint", "joint.safetensors", "step", "step.safetensors"};
    for (int i = 0; i < OO_COUNT(files); i++)
        (void)unlink(files[i]);
    return done;
}

static const struct {
    const char *pipeline, *output;
    bool (*work)(onnxopt_context *context, onnxopt_model *model, const char *pipeline);
} jobs[] = {
    {"simplify", "out.onnx", just_run},
    {"decompose,convert-opset(to=13),infer-shapes", "out.onnxtxt", just_run},
    {"loss(kind=mse),joint,optimizer(kind=adam)", "out.onnx", just_run},
    {"joint,partition(part=backward)", "out.onnxtxt", just_run},
    {"outline(ops=*)", "out.onnx", just_run},
    {"strip-weights(file=weights),bind-weights(file=weights)", "out.html", just_run},
    {"inline,rewrite,double-negations,set-shapes(N=2),extract(output=h)", "out.dot", just_run},
    {"inline,rewrite,strip-weights(file=weights),bind-weights(file=weights)", "out.onnx",
     run_and_inspect},
    {"canonicalize", "out.onnx", read_catalog},
    {"rewrite,fold,cse,infer-shapes", "out.onnx", declare_operators},
    {"none", "out.onnx", use_golden},
    {"append(file=second,prefix=second.,x=y)", "out.onnx", append_itself},
    {"lora(file=.),save-adapter(file=a.onnx_adapter)", "out.onnx", exchange_adapter},
    {"lora,head(classes=3),loss(kind=cross-entropy,smoothing=0.1),joint,"
     "optimizer(kind=sgd,accumulate=2,group=classifier.*,group-lr=1)",
     "out.onnx", make_trainer},
    {"optimizer(kind=sgd,momentum=0.5,skip-nonfinite=false)", "out.onnx", aim_at_target},
};

/* Text is read, then binary is written and read, so that both formats take part. */
static bool run_job(onnxopt_context *context, int row)
{
    size_t size = 0;
    onnxopt_model *model = onnxopt_load_memory(context, model_text, sizeof model_text - 1, NULL);
    if (!model || !jobs[row].work(context, model, jobs[row].pipeline))
        return false;
    const void *bytes = onnxopt_save_memory(model, &size);
    model = bytes ? onnxopt_load_memory(context, bytes, size, NULL) : NULL;
    return model && onnxopt_save(model, jobs[row].output) == ONNXOPT_OK;
}

static int count_entries(const char *folder)
{
    int count = 0;
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    for (struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

/* Whether the job ended before its allocation number `failing`. */
static bool finishes_before(int row, long failing)
{
    until_failure = failing;
    counting = true;
    onnxopt_context *context = onnxopt_context_new();
    bool done = context && prepare(context) && run_job(context, row);
    onnxopt_status status = context && !done ? onnxopt_error(context)->status : ONNXOPT_OK;
    onnxopt_context_free(context);
    counting = false;

    bool finished = until_failure >= 0;
    ck_assert_msg(done == finished, "allocation %ld: done is %d, with status %d", failing, done,
                  status);
    ck_assert_msg(done || !context || status == ONNXOPT_ERROR_MEMORY, "allocation %ld: status %d",
                  failing, status);
    ck_assert_msg(live == 0, "allocation %ld leaks %ld blocks", failing, live);
    ck_assert_int_eq(unlink(jobs[row].output) == 0, done);
    (void)unlink("weights");
    return finished;
}

START_TEST(each_allocation_may_fail)
{
    char folder[] = "/tmp/onnxopt-test-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    int descriptors = count_entries("/dev/fd");
    long failing = 0;
    while (!finishes_before(_i, failing))
        failing++;
    ck_assert_int_gt(failing, 50);
    ck_assert_int_eq(count_entries("/dev/fd"), descriptors);
    ck_assert_int_eq(count_entries("."), 0);
    ck_assert(chdir("/") == 0 && rmdir(folder) == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("allocation");
    TCase *group = tcase_create("jobs");
    tcase_set_timeout(group, 0);
    tcase_add_loop_test(group, each_allocation_may_fail, 0, OO_COUNT(jobs));
    suite_add_tcase(suite, group);
    return suite;
}
