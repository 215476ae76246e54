"""The peers of the speed benchmark. The first argument names a function, which gets the rest and prints its seconds."""

import json
import os
import shutil
import struct
import sys
import time
from pathlib import Path

import numpy as np


def tasks():
    return [json.loads(line) for line in Path("tasks.jsonl").read_text().splitlines()]


def lm_eval_rows(url, rows):
    os.environ |= {"HF_DATASETS_CACHE": "datasets", "HF_DATASETS_OFFLINE": "1"}
    import lm_eval
    from lm_eval.tasks import TaskManager

    task = {
        "task": "rows",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "tasks.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "input",
        "doc_to_target": "Final answer: {{target}}",
        "generation_kwargs": {"until": [], "max_gen_toks": 16},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    began = time.perf_counter()
    results = lm_eval.simple_evaluate(
        model="local-chat-completions",
        model_args={"model": "served", "base_url": f"{url}/chat/completions", "num_concurrent": 64},
        tasks=[task],
        task_manager=TaskManager(include_defaults=False),
        limit=int(rows),
        apply_chat_template=True,
        bootstrap_iters=0,
    )
    seconds = time.perf_counter() - began
    assert results["results"]["rows"]["exact_match,none"] == 1
    assert len(results["samples"]["rows"]) == int(rows)
    print(seconds)


def ray_rows(url):
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    import requests

    @ray.remote
    class Caller:
        def __init__(self):
            self.session = requests.Session()
            self.session.trust_env = False

        def passes(self, task):
            body = {"model": "served", "messages": [{"role": "user", "content": task["input"]}], "max_tokens": 16}
            reply = self.session.post(f"{url}/chat/completions", json=body).json()
            return reply["choices"][0]["message"]["content"].endswith(task["target"])

    ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
    callers, rows = [Caller.remote(), Caller.remote()], tasks()
    ray.get([caller.passes.remote(rows[0]) for caller in callers])
    began = time.perf_counter()
    assert all(ray.get([callers[number % 2].passes.remote(task) for number, task in enumerate(rows)]))
    print(time.perf_counter() - began)


def numpy_bootstrap(iterations):
    """Stratified by the first axis of each comparison. All four share one draw, which is the least work."""
    differences = np.array(json.loads(Path("differences.json").read_text()))
    _, strata, size = differences.shape
    began = time.perf_counter()
    drawn = np.random.default_rng(1).integers(0, size, (int(iterations), strata, size))
    drawn += size * np.arange(strata)[:, None]
    intervals = [np.percentile(own.ravel()[drawn].mean(axis=(1, 2)), [2.5, 97.5]).tolist() for own in differences]
    print(json.dumps({"seconds": time.perf_counter() - began, "intervals": intervals}))


def open_page(path):
    """From the request to the frame after the page is drawn, in a browser that has just started."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(Path(path).resolve().as_uri())
        page.wait_for_selector("html[data-ready=true]")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        print(time.perf_counter() - began)
        assert "of 11,700 rows" in page.locator("#rows").inner_text()


def bfloat16_tensors(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    for name, about in json.loads(data[8 : 8 + length]).items():
        if name != "__metadata__":
            assert about["dtype"] == "BF16"
            start, end = (8 + length + offset for offset in about["data_offsets"])
            halves = np.frombuffer(data[start:end], np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(about["shape"])


def f32_gguf(model, out):
    """The weights that the embedded runtime computes with, for llama-server."""
    import gguf
    from huggingface_hub import snapshot_download

    folder = Path(
        snapshot_download(model, allow_patterns=["*config.json", "token*", "merges.txt", "model.safetensors"])
    )
    config = json.loads((folder / "config.json").read_text())
    layers, head = config["num_hidden_layers"], config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    sizes = {
        "block_count": layers,
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
    }
    for key, size in sizes.items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary, control = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if own in control else gguf.TokenType.NORMAL for own in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in bfloat16_tensors(folder / "model.safetensors"):
        rows = np.arange(len(tensor))
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs, where transformers pairs a head's two halves.
            rows = rows.reshape(-1, 2, head // 2).transpose(0, 2, 1).ravel()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), tensor[rows])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
