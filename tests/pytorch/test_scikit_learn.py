"""What skl2onnx writes by default lowers to standard operators, and trains."""

import numpy as np
import pytest
import skl2onnx
from onnx import numpy_helper
from sklearn import linear_model, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from support import assert_same_outputs, optimize, run, runner
from support.gradients import signature
from support.program import warnings_of
from support.runtime_operators import assert_standard

RNG = np.random.default_rng(0)
X = np.float32(RNG.standard_normal((90, 4)) * [1, 5, 0.2, 2] + [0, 10, -1, 0])
X[:, 3] = RNG.integers(0, 3, 90)
SIGNAL = X[:, 0] + 0.2 * X[:, 1] - 2
TARGETS = {
    "number": SIGNAL,
    "two": np.int64(SIGNAL > 0),
    "three": np.digitize(SIGNAL, [-0.6, 0.6]),
    "words": np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [-0.6, 0.6])],
}


def scaled(model):
    return make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), model)


def by_column(model):
    columns = make_column_transformer(
        (preprocessing.RobustScaler(), [0, 1]),
        (preprocessing.Binarizer(threshold=-1), [2]),
        (preprocessing.OneHotEncoder(), [3]),
        (preprocessing.OrdinalEncoder(), [3]),
    )
    return make_pipeline(columns, preprocessing.Normalizer(), model)


def without_maps(model):
    """Follows the advice of the warning, if there is one."""
    advice = warnings_of(model, "decompose").partition("begin with ")[2].partition("\n")[0]
    return optimize(model, advice) if advice else model


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (scaled(linear_model.LinearRegression()), "number"),
        (by_column(linear_model.Ridge()), "number"),
        (scaled(linear_model.LogisticRegression()), "two"),
        (by_column(linear_model.LogisticRegression()), "words"),
        (linear_model.RidgeClassifier(), "two"),
        (linear_model.SGDClassifier(random_state=0), "words"),
        (svm.LinearSVC(), "three"),
        (scaled(svm.LinearSVR()), "number"),
        (scaled(svm.SVR()), "number"),
        (svm.SVC(kernel="linear"), "two"),
        (svm.SVC(), "words"),
        (svm.OneClassSVM(), "two"),
    ],
)
def test_lowering_keeps_the_results(estimator, target):
    exported = skl2onnx.to_onnx(estimator.fit(X, TARGETS[target]), X)
    feeds = {"X": X + np.float32([0.1, 0.1, 0.1, 0])}
    label = exported.graph.output[0].name
    assert_same_outputs(
        {label: run(optimize(exported, "decompose"), feeds)[label]},
        {label: run(exported, feeds)[label]},
        atol=1e-4,
    )
    model = without_maps(exported)
    lowered = optimize(model, "decompose,simplify")
    assert not any(node.domain for node in lowered.graph.node)
    assert {opset.domain for opset in lowered.opset_import} == {""}
    assert_same_outputs(run(lowered, feeds), run(model, feeds), atol=1e-4)


@pytest.mark.parametrize(
    ("target", "loss"),
    [("three", "kind=cross-entropy"), ("two", "kind=cross-entropy, from=probabilities")],
)
def test_a_logistic_regression_trains(target, loss):
    labels = TARGETS[target]
    pipeline = scaled(linear_model.LogisticRegression(C=0.001)).fit(X, labels)
    model = without_maps(skl2onnx.to_onnx(pipeline, X))
    step = optimize(model, f"decompose,loss({loss}),joint,optimizer(kind=sgd, lr=0.5)")
    assert_standard(step)
    roles = signature(step)
    names = {e["name"] for e in roles["inputs"] if e["kind"] == "parameter"}
    assert names == {"LinearClassifier.coefficients", "LinearClassifier.intercepts"}
    state = {t.name: numpy_helper.to_array(t) for t in step.graph.initializer if t.name in names}
    updates = {
        e["name"]: e["target"] for e in roles["outputs"] if e["kind"] == "parameter_mutation"
    }
    take_step, losses = runner(step), []
    for _ in range(60):
        results = take_step(state | {"X": X, "target": labels})
        state = {target: results[name] for name, target in updates.items()}
        losses.append(results["loss"])
    likelihoods = pipeline.predict_proba(X)[np.arange(len(X)), labels]
    assert losses[0] == pytest.approx(-np.log(likelihoods).mean(), rel=1e-4)
    assert losses[-1] < 0.5 * losses[0]
