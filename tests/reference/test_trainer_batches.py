"""What a trainer adds to a batch, and what it refuses."""

import numpy as np
import onnx
import pytest

import onnxopt
import support
from support.packed_weights import unpacked

TOKENS = np.array([[3, 1, 4, 1], [5, 9, 2, 6]])
STEP = "loss(kind=next-token),joint,optimizer(kind=sgd)"


def numbers(count):
    return ", ".join(f"{x:.3f}" for x in np.random.default_rng(count).normal(size=count))


def decoder(cache="float[B,2,P,size]"):
    """As the model builder writes one, with a head size that it does not declare."""
    return f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (int64[B,S] input_ids, int64[B,T] attention_mask, int64[B,S] position_ids,
       {cache} past_key, {cache} past_value, int64[B,S] unused)
    => (float[B,S,10] logits, float[B,2,T,8] present_key, float[B,2,T,8] present_value)
    <float[10,16] words = {{{numbers(160)}}}, float[8,16] places = {{{numbers(128)}}},
     float[16,16] w = {{{numbers(256)}}}, float[16,10] head = {{{numbers(160)}}},
     int64[1] second = {{1}}, int64 one = {{1}}> {{
      e = Gather (words, input_ids) p = Gather (places, position_ids) h = Add (e, p)
      q = MatMul (h, w)
      ones = ReduceSum <keepdims = 0> (attention_mask, second)
      last = Sub (ones, one) lengths = Cast <to = 6> (last)
      shape = Shape (attention_mask) all = Gather (shape, one) total = Cast <to = 6> (all)
      a, present_key, present_value =
        com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2>
          (q, h, h, past_key, past_value, lengths, total)
      logits = MatMul (a, head)
    }}""".encode()


def by_hand(mask, past=0):
    cache = np.random.default_rng(0).normal(size=(2, 2, past, 8)).astype(np.float32)
    positions = ((mask.cumsum(axis=1) - 1) * mask)[:, past:]
    return {
        "attention_mask": mask,
        "position_ids": positions,
        "past_key": cache,
        "past_value": cache,
    }


BATCH = {"input_ids": TOKENS, "target": TOKENS, "unused": TOKENS}
FULL, PADDED = np.ones((2, 4), np.int64), np.array([[1, 1, 1, 1], [1, 1, 0, 0]])


@pytest.mark.parametrize(
    ("whole", "given"),
    [
        (by_hand(FULL), ()),
        (by_hand(PADDED), ("attention_mask",)),
        (by_hand(np.ones((2, 7), np.int64), past=3), ("past_key", "past_value")),
    ],
)
@pytest.mark.parametrize("prebuilt", [False, True])
def test_caches_masks_and_positions_are_supplied(whole, given, prebuilt):
    source = [onnxopt.run(decoder(), STEP)] if prebuilt else [decoder(), STEP]
    helped, plain = onnxopt.Trainer(*source), onnxopt.Trainer(*source)
    some = {name: whole[name] for name in given}
    np.testing.assert_equal(helped.step(BATCH | some), plain.step(BATCH | whole))
    np.testing.assert_equal(helped.evaluate(BATCH | some), plain.evaluate(BATCH | whole))


def changed(row, column, value):
    array = TOKENS.copy()
    array[row, column] = value
    return array


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"target": changed(1, 2, 10)}, '"target" has the label 10 in sample 1'),
        ({"target": changed(0, 1, -1)}, '"target" has the label -1 in sample 0'),
        ({"input_ids": changed(1, 0, -100)}, '"input_ids" has the token id -100 in sample 1'),
        ({"position_ids": changed(0, 0, 8) % 9}, '"position_ids" has the index 8 in sample 0'),
        ({"target": TOKENS[:, 1:]}, r'"target" \(int64\[2,3\]\) does not fit "input_ids"'),
        ({"target": TOKENS.astype(np.int32)}, r'"target" \(int32\[2,4\]\)'),
        ({"attention_mask": FULL[:, :1]}, r'"attention_mask" \(int64\[2,1\]\) does not fit'),
        ({"attention_mask": PADDED[:, ::-1]}, "padding before a token in sample 1"),
        ({"atention_mask": FULL}, 'did you mean "attention_mask"'),
        ({"target": TOKENS.astype(str)}, "no numeric type"),
        ({"input_ids": None}, '"input_ids" is missing'),
    ],
)
def test_a_mistake_names_its_array(mistake, message):
    trainer = onnxopt.Trainer(decoder(), STEP)
    batch = {name: array for name, array in (BATCH | mistake).items() if array is not None}
    with pytest.raises(onnxopt.Error, match=message):
        trainer.step(batch)
    assert np.isfinite(trainer.step(BATCH | {"target": changed(1, 2, -100)})["loss"])


def test_a_state_of_a_fixed_size_starts_as_zeros():
    text = decoder().decode().replace("int64[B,S] unused", "float[B,1,10] past_conv")
    text = text.replace("logits,", "logits, float[B,1,10] present_conv,")
    text = text.replace(
        "logits = MatMul (a, head)", "z = MatMul (a, head) logits = Add (z, past_conv)"
    )
    text = text.replace("q = MatMul", "present_conv = Neg (past_conv) q = MatMul")
    trainer, batch = onnxopt.Trainer(text.encode(), STEP), {"input_ids": TOKENS, "target": TOKENS}
    zeros = {"past_conv": np.zeros((2, 1, 10), np.float32)}
    np.testing.assert_equal(trainer.evaluate(batch), trainer.evaluate(batch | zeros))
    with pytest.raises(onnxopt.Error, match='"past_conv" is missing'):
        onnxopt.Trainer(text.replace("present_conv", "other").encode(), STEP).step(batch)


def test_a_sequence_that_outgrows_the_positions_is_refused():
    long = dict.fromkeys(BATCH, np.ones((1, 9), np.int64))
    with pytest.raises(onnxopt.Error, match='"position_ids" has the index 8'):
        onnxopt.Trainer(decoder(), STEP).step(long)
    rotating = f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (int64[B,S] input_ids, float[B,1,P,16] past_key, float[B,1,P,16] past_value, int32[B] last,
       int32 total) => (float[B,S,16] logits, float[B,1,T,16] key, float[B,1,T,16] value)
    <float[10,16] words = {{{numbers(160)}}}, float[8,8] table = {{{numbers(64)}}}> {{
      h = Gather (words, input_ids)
      logits, key, value =
        com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1, do_rotary = 1>
          (h, h, h, past_key, past_value, last, total, table, table) }}"""
    trainer = onnxopt.Trainer(rotating.encode(), STEP)

    def batch(length):
        ids = np.ones((1, length), np.int64)
        return {"input_ids": ids, "target": ids, "last": [length - 1], "total": length}

    assert np.isfinite(trainer.step(batch(8))["loss"])
    with pytest.raises(onnxopt.Error, match=r"\[1,9\]\) has longer sequences than the model's 8"):
        trainer.step(batch(9))


@pytest.mark.usefixtures("check_environment")
def test_a_check_gives_each_appended_cache_its_head_size(tmp_path):
    wider = decoder().decode().replace("B,2,", "B,1,").replace("T,8", "T,16")
    (tmp_path / "a.onnxtxt").write_bytes(decoder())
    (tmp_path / "b.onnxtxt").write_text(wider.replace("heads = 2", "heads = 1"))
    pipeline = "append(file=b.onnxtxt,prefix=b.,attention_mask=attention_mask,input_ids=input_ids)"
    result = support.onnxopt("-p", pipeline, "a.onnxtxt", "--check", "-o", "c.onnx", cwd=tmp_path)
    assert " passed, 0 failed" in result.stderr


def test_a_series_of_measurements_is_no_cache():
    model = b"""<ir_version: 10, opset_import: ["" : 18]>
    g (float[B,T,2] past_values, float[B,2] level) => (float[B,2] y) <float[2,2] w = {1, 2, 3, 4}>
    { s = Einsum <equation = "btc,cd->bd"> (past_values, w) y = Add (s, level) }"""
    trainer = onnxopt.Trainer(model, "loss(kind=mean),joint,optimizer(kind=sgd)")
    with pytest.raises(onnxopt.Error, match='"past_values" is missing'):
        trainer.step({"level": np.ones((1, 2), np.float32)})


@pytest.mark.parametrize("last", ["simplify", "decompose"])
def test_the_export_has_the_form_of_the_original(last, tmp_path):
    original = support.as_model(decoder().decode())
    original.producer_version, original.model_version = "7", 3
    trainer = onnxopt.Trainer(original, f"{STEP},{last}")
    trainer.step(BATCH | {"lr": 1.0})
    exported = onnx.load(trainer.export(tmp_path / "trained.onnx"))
    logits = support.run(exported, by_hand(FULL) | {"input_ids": TOKENS, "unused": TOKENS})[
        "logits"
    ]
    np.testing.assert_allclose(logits, trainer.evaluate(BATCH)["logits"], rtol=1e-4, atol=1e-4)
    for model in (original, exported):
        for tensor in model.graph.initializer:
            tensor.ClearField("raw_data"), tensor.ClearField("float_data")
    assert exported == original


@pytest.mark.parametrize("form", ["float16", "overridable"])
def test_a_rounding_kernel_gets_its_scales(form):
    """onnxruntime loses those of a MatMulNBits with accuracy_level=4 unless they are constants."""
    random = np.random.default_rng(0)
    dtype, name = (np.float16, "float16") if form == "float16" else (np.float32, "float")
    more = ", float[32,2] scales" if form == "overridable" else ""
    model = support.as_model(f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g ({name}[n,64] x{more}) => ({name}[n,32] y) {{
      h = Sin (x)
      y = com.microsoft.MatMulNBits <K=64, N=32, block_size=32, accuracy_level=4> (h, w, scales)
    }}""")
    packed = random.integers(0, 256, (32, 2, 16), np.uint8)
    scales = random.uniform(0.02, 0.1, (32, 2)).astype(dtype)
    for key, array in {"w": packed, "scales": scales}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, key))
    x = random.normal(size=(3, 64)).astype(dtype)
    weight = (unpacked(packed, 4) - 8) * scales[..., None]
    expected = np.sin(np.float32(x)) @ weight.reshape(32, 64).T
    trainer = onnxopt.Trainer(model, "lora,loss(kind=mean),joint,optimizer(kind=sgd)")
    for run in (trainer.evaluate, trainer.step):
        np.testing.assert_allclose(run({"x": x})["y"], expected, atol=0.02)


@pytest.mark.parametrize(
    ("first", "last", "versions"),
    [
        ("loss(kind=cross-entropy)", None, (9, 4)),
        ("lora,mode(train=true),loss(kind=cross-entropy)", None, (9, 4)),
        ("append(file={},p=y)", None, (9, 4)),
        ("convert-opset(to=13),append(file={},p=y)", None, (13, 7)),
        ("loss(kind=cross-entropy)", "convert-opset(to=15)", (15, 8)),
    ],
)
def test_the_export_has_the_opset_of_the_original(first, last, versions, tmp_path):
    original = support.as_model(f"""<ir_version: 4, opset_import: ["" : 9]>
    g (float[n,4] x) => (float[n,3] y)
    <float[4,4] v = {{{numbers(16)}}}, float[4,3] w = {{{numbers(12)}}}> {{
      h = MatMul (x, v) d = Dropout <ratio = 0.25> (h)
      c = Clip <min = -1.0> (d) y = MatMul (c, w) }}""")
    loss = tmp_path / "loss.onnxtxt"
    loss.write_text("""<ir_version: 10, opset_import: ["" : 20]>
    g (float[n,3] p, int64[n] target) => (float loss) {
      loss = SoftmaxCrossEntropyLoss (p, target) }""")
    trainer = onnxopt.Trainer(original, first.format(loss) + ",joint,optimizer(kind=sgd,lr=0.5)")
    batch = {"x": np.float32(TOKENS), "target": np.array([0, 2])}
    trainer.step(batch)
    exported = onnx.load(trainer.export(tmp_path / "trained.onnx", pipeline=last))
    onnx.checker.check_model(exported, full_check=True)
    assert (exported.opset_import[0].version, exported.ir_version) == versions
    if versions[0] == 9:
        assert support.op_counts(exported) == support.op_counts(original)
    results = support.run(exported, {"x": batch["x"]})
    np.testing.assert_allclose(results["y"], trainer.evaluate(batch)["y"], rtol=1e-5)


def test_a_mask_with_a_default_is_checked_before_positions_are_counted_over_it():
    model = decoder().replace(b"int64 one =", b"int64[1,1] attention_mask = {1}, int64 one =")
    with pytest.raises(onnxopt.Error, match="a mask has an element for each token"):
        onnxopt.Trainer(model, STEP).step(BATCH | {"attention_mask": FULL[:1, :1]})
