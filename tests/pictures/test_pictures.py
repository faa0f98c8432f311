"""The page in headless Chromium, and the graph in Graphviz."""

import html
import json
import re
import subprocess
import xml.etree.ElementTree as xml

import onnx
import pytest
from onnx import TensorProto, helper

from support import ROOT, onnxopt

CLASSIFIER = ROOT / "examples" / "classifier.onnxtxt"
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '"><img src=x onerror="window.hacked=1">',
    "<!--<script>",
    "a\\N\\\"] b -> c &amp; '",
    "\x1b[31mred\u202e",
]
SHOWN = [*HOSTILE[:-1], "\\x1b[31mred\\xe2\\x80\\xae"]
TOOLS = """
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const texts = (selector, within) => all(selector, within).map((e) => e.textContent);
const click = (selector, text, within) =>
    all(selector, within).find((e) => e.textContent === text).click();
const search = (text) => { byId("search").value = text; byId("search").oninput(); };
const sections = all("section");
"""


def in_browser(page, script):
    """What a function body returns when it runs in the page."""
    probe = page.with_name("probe.html")
    wrapped = f"(() => {{ {TOOLS} {script} }})()"
    footer = f"<script>document.title = JSON.stringify({wrapped})</script></body>"
    probe.write_text(page.read_text().replace("</body>", footer))
    command = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    command += [f"--user-data-dir={page.parent / 'profile'}", "--window-size=1600,2400"]
    dom = subprocess.run(
        [*command, "--dump-dom", probe.as_uri()], capture_output=True, text=True, check=True
    ).stdout
    return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", dom)[1]))


def chain(names, path):
    values = ["x", *names]
    nodes = [helper.make_node("Sin", [a], [b], name=b) for a, b in zip(values, names, strict=False)]
    ends = [
        [helper.make_tensor_value_info(values[i], TensorProto.FLOAT, [names[0]])] for i in (0, -1)
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, names[0], *ends)), path)
    return path


@pytest.fixture
def page(tmp_path):
    onnxopt("-p", "decompose,joint", CLASSIFIER, "-o", tmp_path / "report.html")
    return tmp_path / "report.html"


def test_each_pass_has_a_column_with_its_changes(page):
    titles, facts, removed, added = in_browser(
        page,
        """return [texts("h2"), texts(".facts"), texts(".removed .op", sections[0]),
                   texts(".added .op", sections[1])];""",
    )
    assert titles == ["input", "decompose", "joint"]
    assert facts[0] == "4 nodes"
    assert re.fullmatch(rf"{len(added)} nodes . \+{len(added)} ~0 .4 . [\d.]+ ms", facts[1])
    assert removed == ["Gemm", "Gelu", "Gemm", "SoftmaxCrossEntropyLoss"]
    assert "Erf" in added
    assert not re.search(r"https?:|src=|href=", page.read_text())


def test_a_click_follows_a_value_through_all_columns(page):
    picked = in_browser(
        page,
        """click(".value", "activation", sections[0]);
           return sections.map((s) => texts(".picked", s));""",
    )
    assert all(len(column) >= 2 and set(column) == {"activation"} for column in picked)


def test_backward_nodes_lead_to_their_forward_node(page):
    forward, backward = in_browser(
        page,
        """click(".link", "\\u21a9 erf", sections[2]);
           return [texts(".row:not(.backward) .op.picked", sections[2]),
                   texts(".backward .op.picked", sections[2])];""",
    )
    assert forward == ["Erf"]
    assert "Exp" in backward


def test_twenty_thousand_nodes_scroll_and_search(tmp_path):
    model = chain([f"v{i}" for i in range(20_000)], tmp_path / "long.onnx")
    onnxopt("-p", "dce,joint(wrt=x)", model, "-o", tmp_path / "long.html")
    drawn, last, found = in_browser(
        tmp_path / "long.html",
        """const drawn = all(".row").length;
           columns[0].scroller.scrollTop = 1e9;
           columns[0].draw();
           const last = texts(".row", sections[0]).at(-1);
           search("sin v12345");
           return [drawn, last, texts(".value", sections[1])];""",
    )
    assert drawn < 1000
    assert "output v19999" in last
    assert found == ["v12345", "v12344", "v12346", "v12345"]


def test_names_stay_text_in_the_page(tmp_path):
    onnxopt(
        "-p", "joint(wrt=x)", chain(HOSTILE, tmp_path / "odd.onnx"), "-o", tmp_path / "odd.html"
    )
    hacked, images, names = in_browser(
        tmp_path / "odd.html",
        """return [window.hacked ?? 0, all("img").length, texts(".value")];""",
    )
    assert (hacked, images) == (0, 0)
    assert set(SHOWN) <= set(names)
    assert "\x1b" not in (tmp_path / "odd.html").read_text()


def drawn_by_graphviz(path):
    svg = xml.fromstring(
        subprocess.run(["dot", "-Tsvg", path], capture_output=True, check=True).stdout
    )
    groups = [group.get("class") for group in svg.iterfind(".//{*}g")]
    return [text.text for text in svg.iterfind(".//{*}text")], groups


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text_in_graphviz(name, tmp_path):
    onnxopt("-p", "none", chain([name], tmp_path / "odd.onnx"), "-o", tmp_path / "odd.dot")
    texts, groups = drawn_by_graphviz(tmp_path / "odd.dot")
    assert SHOWN[HOSTILE.index(name)] in texts
    assert (groups.count("node"), groups.count("edge")) == (3, 2)


def test_graphviz_shows_subgraphs_and_backward_nodes(tmp_path):
    onnxopt("-p", "joint", CLASSIFIER, "-o", tmp_path / "joint.dot")
    assert "hidden.weight.grad" in drawn_by_graphviz(tmp_path / "joint.dot")[0]
    assert "style=dotted" in (tmp_path / "joint.dot").read_text()
    branches = ROOT / "tests" / "golden" / "fold" / "if-dynamic-stays.onnxtxt"
    onnxopt("-p", "none", branches, "-o", tmp_path / "if.dot")
    assert drawn_by_graphviz(tmp_path / "if.dot")[1].count("cluster") == 2
