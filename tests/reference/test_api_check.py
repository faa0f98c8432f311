"""What only a C program can ask of a check. tests/unit has the rest of the C API."""

import subprocess

import pytest

from support import PROGRAM, ROOT

pytestmark = pytest.mark.usefixtures("check_environment")

PRELUDE = r"""
#include <onnxopt.h>
#include <stdio.h>
#include <string.h>

static bool stop_in_check(void *context, const char *stage, double fraction)
{
    static int calls;
    return strcmp(stage, "check") != 0 || !onnxopt_has_temporary_files(context) || ++calls != 2;
}

int main(int argc, char **argv)
{
    onnxopt_context *context = onnxopt_context_new();
    onnxopt_model *model = onnxopt_load(context, argv[1]);
    onnxopt_pipeline *pipeline = onnxopt_pipeline_new(context, "simplify");
    onnxopt_pipeline_check(pipeline, true);
"""


@pytest.fixture
def run(tmp_path):
    """Prints the latest error, if the statements leave one."""

    def build_and_run(statements):
        ending = "if (onnxopt_error(context)) puts(onnxopt_error(context)->message); }"
        (tmp_path / "main.c").write_text(PRELUDE + statements + ending)
        library = [f"-L{PROGRAM.parent}", f"-Wl,-rpath,{PROGRAM.parent}", "-lonnxopt"]
        subprocess.run(
            ["cc", f"-I{ROOT / 'include'}", "main.c", *library], cwd=tmp_path, check=True
        )
        command = ["./a.out", ROOT / "examples" / "classifier.onnxtxt"]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    return build_and_run


def test_a_changed_model_is_checked_against_itself_and_not_its_file(run):
    printed = run("""
        onnxopt_run(model, "extract(output=logits)");
        onnxopt_pipeline_run(pipeline, model);
        printf("%zu\\n", onnxopt_pipeline_check_result(pipeline)->finding_count);""")
    assert printed == "1\n"


def test_passes_write_their_files_again_after_a_check(run, tmp_path):
    printed = run("""
        onnxopt_begin_outputs(context);
        onnxopt_pipeline_run(pipeline, model);
        onnxopt_run(model, "strip-weights(file=weights)");
        onnxopt_commit_outputs(context);""")
    assert printed == "" and (tmp_path / "weights").exists()


def test_a_stop_is_not_taken_for_a_refusal_of_the_inputs(run):
    printed = run("""
        onnxopt_on_progress(context, stop_in_check, context);
        printf("%d\\n", onnxopt_pipeline_run(pipeline, model) == ONNXOPT_ERROR_PASS);""")
    assert printed == "1\nstopped by the progress handler\n"
