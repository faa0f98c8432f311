/* Teaches a network which points lie in a circle: train MODEL STEPS CHECKPOINT OUT
 * It goes on from CHECKPOINT if that exists, until STEPS steps have been taken in all. */
#include <onnxopt.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH = 64,
    FLOAT = 1, /* element types, as ONNX numbers them */
    INT64 = 7,
};

typedef const onnxopt_step_result *runner(onnxopt_trainer *, const onnxopt_array *, size_t);

/* Makes up the batch of that number, and trains or evaluates on it. */
static const onnxopt_step_result *run_batch(runner *run, onnxopt_trainer *trainer, int64_t number)
{
    static const int64_t dims[] = {BATCH, 2};
    float points[BATCH][2];
    int64_t labels[BATCH];
    srand((unsigned)number);
    for (int i = 0; i < BATCH; i++) {
        float x = points[i][0] = 3.0F * (float)rand() / (float)RAND_MAX - 1.5F;
        float y = points[i][1] = 3.0F * (float)rand() / (float)RAND_MAX - 1.5F;
        labels[i] = x * x + y * y < 1;
    }
    const onnxopt_array inputs[] = {{"points", FLOAT, dims, 2, points},
                                    {"target", INT64, dims, 1, labels}};
    return run(trainer, inputs, 2);
}

/* On a batch that is never trained on. */
static const onnxopt_step_result *evaluate(onnxopt_trainer *trainer)
{
    const onnxopt_step_result *result = run_batch(onnxopt_trainer_evaluate, trainer, -1);
    if (result)
        printf("after %lld steps the loss is %.4f\n", (long long)result->steps, result->loss);
    return result;
}

static bool exists(const char *path)
{
    FILE *file = fopen(path, "rb");
    return file && fclose(file) == 0;
}

static bool train(onnxopt_trainer *trainer, int64_t steps, const char *checkpoint, const char *out)
{
    if (exists(checkpoint) && onnxopt_trainer_resume(trainer, checkpoint, false) != ONNXOPT_OK)
        return false;
    const onnxopt_step_result *result = evaluate(trainer);
    while (result && result->steps < steps)
        result = run_batch(onnxopt_trainer_step, trainer, result->steps + 1);
    return result && evaluate(trainer) && onnxopt_trainer_save(trainer, checkpoint) == ONNXOPT_OK &&
           onnxopt_trainer_export(trainer, out, NULL, NULL, 0) == ONNXOPT_OK;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    onnxopt_context *context = onnxopt_context_new();
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(
        context, "loss(kind=cross-entropy),joint,optimizer(kind=adamw,lr=0.05),simplify");
    onnxopt_trainer *trainer = onnxopt_trainer_new(onnxopt_load(context, argv[1]), pipeline);
    bool done = train(trainer, strtoll(argv[2], NULL, 10), argv[3], argv[4]);
    if (!done)
        fprintf(stderr, "error: %s\n", onnxopt_error(context)->message);
    onnxopt_context_free(context);
    return done ? 0 : 1;
}
