"""Continues a prompt with onnxruntime-genai: generate.py FOLDER PROMPT"""

import sys

import onnxruntime_genai as genai

NEW_TOKENS = 40

folder, prompt = sys.argv[1:]
model = genai.Model(folder)
tokenizer = genai.Tokenizer(model)
tokens = tokenizer.encode(prompt)
settings = genai.GeneratorParams(model)
settings.set_search_options(max_length=len(tokens) + NEW_TOKENS)
generator = genai.Generator(model, settings)
generator.append_tokens(tokens)
while not generator.is_done():
    generator.generate_next_token()
print(tokenizer.decode(generator.get_sequence(0)))
