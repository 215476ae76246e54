"""Prints the greedy f32 tokens that Hugging Face transformers gives, for the embedded runtime's test.

    python tests/reference/greedy.py > tests/reference/greedy.json

Needs `torch` and `transformers`.
"""

import json

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_TOKENS = 48
LOG = " ".join(f"On day {day} the gauge read {day * 37 % 101} millimetres." for day in range(1, 25))
CONVERSATIONS = [
    [("user", "Why does ice float on water?")],
    [("system", "You write Python."), ("user", "Write a function that reverses a list.\n\n    No imports.")],
    [("user", "Name a river."), ("assistant", "The Danube."), ("user", "Which countries does it cross?")],
    [("user", "Übersetze ins Englische: «Grüße aus 東京» 🙂")],
    [("user", f"{LOG}\nDescribe this log in one sentence.")],
]

tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
cases = []
for conversation in CONVERSATIONS:
    messages = [{"role": role, "content": content} for role, content in conversation]
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    prompt = inputs["input_ids"][0].tolist()
    tokens = model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)[0].tolist()[len(prompt) :]
    text = tokenizer.decode(tokens, skip_special_tokens=True)
    cases.append({"messages": messages, "prompt": prompt, "tokens": tokens, "text": text})

made_with = f"transformers {transformers.__version__}, torch {torch.__version__}"
print(json.dumps({"model": MODEL, "made_with": made_with, "max_tokens": MAX_TOKENS, "cases": cases}))
