"""Writes a tiny random model of each other architecture, with the greedy f32 tokens that transformers gives.

    python tests/reference/architectures.py

Needs `torch` and `transformers`.
"""

import json
from pathlib import Path

import tokenizers
import torch
import transformers

FOLDER = Path(__file__).parent / "architectures"
PROMPT = [position * 37 % 251 for position in range(70)]
SIZES = {
    "vocab_size": 256,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "bos_token_id": None,
    "eos_token_id": None,
}
# Of the four rotations of a head, this keeps the first, blends the second and slows the others.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 1000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama3": transformers.LlamaConfig(**SIZES, head_dim=8, rope_parameters=LLAMA3_ROPE),
    "qwen2": transformers.Qwen2Config(**SIZES),
    "qwen3": transformers.Qwen3Config(**SIZES, head_dim=8),
}

alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({byte: token for token, byte in enumerate(alphabet)}, []))
tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
tokenizer.decoder = tokenizers.decoders.ByteLevel()

torch.manual_seed(0)
for name, config in CONFIGS.items():
    folder = FOLDER / name
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # Biases and norms start at 0 and 1, where leaving them out would go unseen.
    for weight_name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, mean=1.0 if "norm" in weight_name else 0.0, std=0.5)
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": alphabet[-1], "chat_template": "unused"}))

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    output = model.generate(torch.tensor([PROMPT]), max_new_tokens=40, do_sample=False, eos_token_id=len(alphabet) - 1)
    (folder / "greedy.json").write_text(json.dumps({"prompt": PROMPT, "tokens": output[0].tolist()[len(PROMPT) :]}))
