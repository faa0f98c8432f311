/* A program that knows only the released header. Its arguments are plugin.c's library and a model.
 */
#include "layout.h"

#include <onnxopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition)

static void check(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "not as released: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static bool contains(const char *text, const char *words)
{
    return text && strstr(text, words);
}

static onnxopt_status list_first_nodes(onnxopt_graph *graph, const onnxopt_options *options,
                                       void *list)
{
    (void)options;
    size_t used = strlen(list);
    snprintf((char *)list + used, 64 - used, "%s ",
             onnxopt_node_op_type(onnxopt_first_node(graph)));
    return ONNXOPT_OK;
}

static void check_the_plugin(const char *plugin, const char *path)
{
    char visited[64] = "";
    onnxopt_context *context = onnxopt_context_new();
    CHECK(onnxopt_load_plugin(context, plugin) == ONNXOPT_OK);
    CHECK(onnxopt_register_pass(context, "list", "", NULL, list_first_nodes, visited) ==
          ONNXOPT_OK);
    onnxopt_model *model = onnxopt_load(context, path);
    CHECK(onnxopt_run(model, "list,probe(label=old),rewrite") == ONNXOPT_OK);
    CHECK(strcmp(visited, "Constant Neg Abs ") == 0);

    size_t size = 0;
    const void *bytes = onnxopt_save_memory(model, &size);
    const char *info = onnxopt_model_info(onnxopt_load_memory(context, bytes, size, NULL));
    CHECK(contains(info, "com.acme.New") && !contains(info, "com.acme.Old"));
    CHECK(contains(info, "Div") && !contains(info, "Softsign"));
    onnxopt_context_free(context);
}

static void count_warning(void *count, const onnxopt_diagnostic *warning)
{
    *(int *)count += warning->status == ONNXOPT_OK && contains(warning->message, "repeat stopped");
}

static bool stop_at_dce(void *count, const char *stage, double fraction)
{
    *(int *)count += strcmp(stage, "churn") == 0 && fraction == 0;
    return strcmp(stage, "dce") != 0;
}

static onnxopt_status churn(onnxopt_graph *graph, const onnxopt_options *options, void *user)
{
    (void)options, (void)user;
    onnxopt_value *input = onnxopt_graph_input(graph, 0);
    if (input)
        onnxopt_build(onnxopt_build_at_end(graph), "Identity", &input, 1);
    return ONNXOPT_OK;
}

static void check_the_handlers(const char *path)
{
    int warnings = 0, rounds = 0;
    onnxopt_context *context = onnxopt_context_new();
    onnxopt_on_warning(context, count_warning, &warnings);
    onnxopt_on_progress(context, stop_at_dce, &rounds);
    onnxopt_register_pass(context, "churn", "", NULL, churn, NULL);
    CHECK(onnxopt_run(onnxopt_load(context, path), "repeat(churn),dce") == ONNXOPT_ERROR_PASS);
    CHECK(warnings == 1 && rounds > 1);
    onnxopt_context_free(context);
}

static void check_the_diagnostics(const char *path)
{
    onnxopt_context *context = onnxopt_context_new();
    CHECK(onnxopt_add_rules(context, "mine", "\n  ?") == ONNXOPT_ERROR_MODEL);
    const onnxopt_diagnostic *error = onnxopt_error(context);
    CHECK(error->status == ONNXOPT_ERROR_MODEL && error->message && contains(error->file, "mine"));
    CHECK(error->line == 2 && error->column == 3 && contains(error->source_line, "?"));

    CHECK(onnxopt_load_plugin(context, path) == ONNXOPT_ERROR_IO && onnxopt_error(context)->why);
    onnxopt_model *model = onnxopt_load(context, path);
    CHECK(onnxopt_run(model, "simplfy") == ONNXOPT_ERROR_USAGE);
    CHECK(contains(onnxopt_error(context)->hint, "simplify"));
    CHECK(onnxopt_fail(onnxopt_first_node(onnxopt_model_graph(model)), "no") == ONNXOPT_ERROR_PASS);
    CHECK(contains(onnxopt_error(context)->place, "main"));
    onnxopt_context_free(context);
}

int main(int count, char **arguments)
{
    CHECK(count == 3);
    for (int i = 0; released_layout[i].name; i++)
        check(released_layout[i].value == todays_layout[i].value, released_layout[i].name);
    check_the_plugin(arguments[1], arguments[2]);
    check_the_handlers(arguments[2]);
    check_the_diagnostics(arguments[2]);
    return EXIT_SUCCESS;
}
