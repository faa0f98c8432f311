"""Cuts a text into sequences of tokens: tokenize_text.py TOKENIZER OUT [TEXT]

Without TEXT it takes the language reference that comes with Python.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

LENGTH = 128

tokenizer, out, *given = sys.argv[1:]
# Some topics repeat the paragraphs of others, which would put held-out text among the rest.
paragraphs = dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n"))
text = Path(given[0]).read_text(encoding="utf-8") if given else "\n\n".join(paragraphs)
ids = np.array(Tokenizer.from_file(tokenizer).encode(text).ids, np.int64)
rows = ids[: len(ids) // LENGTH * LENGTH].reshape(-1, LENGTH)
save_file({"input_ids": rows, "target": rows}, out)
print(f"{len(rows)} sequences of {LENGTH} tokens")
