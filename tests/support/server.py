#!/usr/bin/python3
"""A stand-in for `vllm serve` and `sglang serve`, with the routes and reply forms of their sources.

A word is a token. It reads behaviour.json in its working folder, and logs launches and calls beside it.
"""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ARGS = sys.argv[1:]
IS_SGLANG = "--model-path" in ARGS
BEHAVIOUR = json.loads(Path("behaviour.json").read_text())
SEEN = set()


def flag(*names):
    return next((ARGS[ARGS.index(name) + 1] for name in names if name in ARGS), None)


def log(name, entry):
    with open(name, "a") as file:
        file.write(json.dumps(entry) + "\n")


MODEL = flag("--model-path") or ARGS[1]
CONTEXT = int(flag("--max-model-len", "--context-length"))
KEY = flag("--api-key") or os.environ.get("VLLM_API_KEY")


def tokens(body):
    if "prompt" in body:
        return body["prompt"].split()
    tools = json.dumps(body["tools"]).split() if "tools" in body and not BEHAVIOUR.get("drops_tools") else []
    return [word for message in body["messages"] for word in ["<turn>", *message["content"].split()]] + tools


def refusal(status, message):
    error = {"message": message, "type": "BadRequestError", "param": None, "code": status}
    return status, {"object": "error", **error} if IS_SGLANG else {"error": error}


def chat(body):
    prompt, last = tokens(body), body["messages"][-1]["content"]
    word = last.partition("Repeat ")[2].partition(".")[0]
    if word:
        log("calls.jsonl", body)
    if "tools" in body and not IS_SGLANG and "--enable-auto-tool-choice" not in ARGS:
        return refusal(400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
    while Path(f"hold-{word}").exists():
        time.sleep(0.02)
    fault = BEHAVIOUR.get("faults", {}).get(word)
    if fault == "crash":
        os._exit(70)
    if fault == "overflow":
        return refusal(400, f"This model's maximum context length is {CONTEXT} tokens on this server.")
    is_bound = "response_format" in body and not BEHAVIOUR.get("ignores_schemas")
    content = '{"probe": "rtin"}' if is_bound else f"Final answer: {word}"
    thought = f"Final answer: {word} " * 5 if word and BEHAVIOUR.get("thinks") else ""
    written = len(thought.split()) + len(content.split())
    finish = "abort" if fault == "abort" else "length" if written > body["max_tokens"] else "stop"
    key = (body.get("cache_salt"), prompt[0])
    is_cached = key in SEEN and not {"--no-enable-prefix-caching", "--disable-radix-cache"} & set(ARGS)
    if word:
        SEEN.add(key)
    usage = {
        "prompt_tokens": len(prompt) // 2 if fault == "truncate" else len(prompt) + BEHAVIOUR.get("miscounts", 0),
        "completion_tokens": min(written, body["max_tokens"]),
        "prompt_tokens_details": {"cached_tokens": 4 if is_cached or (word and BEHAVIOUR.get("always_caches")) else 0},
        **({"reasoning_tokens": len(thought.split())} if IS_SGLANG else {}),
    }
    message = {
        "content": None if thought and finish == "length" else content,
        "reasoning_content" if IS_SGLANG else "reasoning": thought or None,
    }
    return 200, {
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": None if fault == "no_usage" else usage,
    }


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        if self.path.startswith("/v1") and KEY and self.headers["Authorization"] != f"Bearer {KEY}":
            status, body = 401, {"error": "Unauthorized"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        version = {"version": BEHAVIOUR.get("version", "1.0")}
        card = {"id": flag("--served-model-name"), "root": MODEL, "max_model_len": CONTEXT}
        routes = {"/health": {}, "/v1/models": {"data": [card]}}
        if IS_SGLANG:
            cache = {
                "max_total_num_tokens": BEHAVIOUR.get("cache_tokens", CONTEXT),
                "tool_call_parser": flag("--tool-call-parser"),
            }
            routes |= {"/model_info": {"model_path": MODEL}, "/server_info": version | cache}
        else:
            routes["/version"] = version
        self.answer(*(200, routes[self.path]) if self.path in routes else (404, {"detail": "Not Found"}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize":
            self.answer(200, {"tokens": [len(word) for word in tokens(body)], "count": len(tokens(body))})
        else:
            self.answer(*chat(body))

    def log_message(self, *_):
        pass


if BEHAVIOUR.get("fails_to_start"):
    sys.exit("torch.OutOfMemoryError: CUDA out of memory")
# Real servers have engine processes. The second leaves the group, as Ray's do.
ENGINES = [subprocess.Popen(["sleep", "600"], start_new_session=apart) for apart in (False, True) if KEY]
VARIABLES = {name: value for name, value in os.environ.items() if name.startswith(("VLLM_", "CUDA_", "RTIN_"))}
ThreadingHTTPServer.request_queue_size = 64
SERVER = ThreadingHTTPServer(("127.0.0.1", int(flag("--port"))), Handler)
PIDS = [os.getpid(), *(engine.pid for engine in ENGINES)]
log("launches.jsonl", {"args": ARGS, "env": VARIABLES, "pids": PIDS, "port": SERVER.server_port})
SERVER.serve_forever()
