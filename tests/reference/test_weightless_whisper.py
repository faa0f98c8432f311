"""A model of whisper-large-v3's shape is differentiated without its weights ever existing."""

import json
import math

from support import as_model, op_counts, optimize, signature

WIDTH, HEADS, LAYERS, MELS, FRAMES, POSITIONS, VOCABULARY = 1280, 20, 32, 128, 3000, 448, 51866


class Whisper:
    """Writes ONNX text in which every weight is an input named weight.N."""

    def __init__(self):
        self.shapes, self.lines = {}, []

    def weight(self, *shape):
        name = f"weight.{len(self.shapes)}"
        self.shapes[name] = list(shape)
        return f'"{name}"'

    def op(self, operator, *inputs):
        self.lines.append(f"v{len(self.lines)} = {operator} ({', '.join(inputs)})")
        return f"v{len(self.lines) - 1}"

    def linear(self, x, rows=WIDTH, columns=WIDTH):
        return self.op(
            "Add", self.op("MatMul", x, self.weight(rows, columns)), self.weight(columns)
        )

    def norm(self, x):
        return self.op("LayerNormalization", x, self.weight(WIDTH), self.weight(WIDTH))

    def convolution(self, x, channels, stride):
        weights = self.weight(WIDTH, channels, 3), self.weight(WIDTH)
        return self.op("Gelu", self.op(f"Conv <pads = [1, 1], strides = [{stride}]>", x, *weights))

    def attention(self, x, source=None, causal=0):
        query = self.norm(x)
        source = source or query
        key = self.op("MatMul", source, self.weight(WIDTH, WIDTH))
        kind = f"Attention <q_num_heads = {HEADS}, kv_num_heads = {HEADS}, is_causal = {causal}>"
        mixed = self.op(kind, self.linear(query), key, self.linear(source))
        return self.op("Add", x, self.linear(mixed))

    def feed_forward(self, x):
        hidden = self.op("Gelu", self.linear(self.norm(x), columns=4 * WIDTH))
        return self.op("Add", x, self.linear(hidden, rows=4 * WIDTH))

    def encoder(self):
        x = self.convolution(self.convolution("features", MELS, 1), WIDTH, 2)
        x = self.op("Transpose <perm = [0, 2, 1]>", x)
        x = self.op("Add", x, self.weight(FRAMES // 2, WIDTH))
        for _ in range(LAYERS):
            x = self.feed_forward(self.attention(x))
        return self.norm(x)

    def decoder(self, audio):
        embedding = self.weight(VOCABULARY, WIDTH)
        ends = self.op("Constant <value_ints = [0]>"), self.op("Shape <start = 1>", "tokens")
        positions = self.op("Slice", self.weight(POSITIONS, WIDTH), *ends)
        x = self.op("Add", self.op("Gather", embedding, "tokens"), positions)
        for _ in range(LAYERS):
            x = self.feed_forward(self.attention(self.attention(x, causal=1), audio))
        return self.op("MatMul", self.norm(x), self.op("Transpose", embedding))

    def text(self):
        logits = self.decoder(self.encoder())
        weights = ", ".join(f'float{shape} "{name}"' for name, shape in self.shapes.items())
        return f"""<ir_version: 11, opset_import: ["" : 23]>
            whisper (float[batch,{MELS},{FRAMES}] features, int64[batch,length] tokens, {weights})
                => (float[batch,length,{VOCABULARY}] {logits}) {{ {" ".join(self.lines)} }}"""


def marked(whisper):
    """With the signature that strip-weights would have left."""
    model = as_model(whisper.text())
    inputs = [{"name": name, "kind": "parameter"} for name in whisper.shapes]
    roles = json.dumps({"version": 1, "inputs": inputs, "outputs": []})
    model.metadata_props.add(key="onnxopt.signature", value=roles)
    return model


def test_the_joint_graph_passes_the_full_checker():
    whisper = Whisper()
    joint = optimize(marked(whisper), "decompose,joint")
    assert sum(map(math.prod, whisper.shapes.values())) == 1_543_490_560
    assert "Attention" not in op_counts(joint)
    targets = {entry["name"]: entry["target"] for entry in signature(joint)["outputs"]}
    gradients = {
        targets[value.name]: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in joint.graph.output[1:]
    }
    assert gradients == whisper.shapes


def test_its_training_step_stores_next_to_nothing():
    step = optimize(marked(Whisper()), "loss(kind=cross-entropy),joint,optimizer(kind=adamw)")
    assert sum(math.prod(tensor.dims) for tensor in step.graph.initializer) < 20_000
