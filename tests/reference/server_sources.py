"""Checks what rtinctl sends to vLLM and SGLang, and reads from them, against their sources.

    pip download --no-deps vllm sglang && python3 server_sources.py vllm-*.whl sglang-*.whl

server-interface.json holds a launch and a request as the tests see them.
"""

import ast
import json
import re
import sys
import zipfile
from pathlib import Path

INTERFACE = json.loads(Path(__file__).with_name("server-interface.json").read_text())
# What a study with other settings than that one's sends.
OTHER_FLAGS = {"vllm": ["--enable-prefix-caching"], "sglang": ["--mem-fraction-static"]}
OTHER_KEYS = ["tools", "parallel_tool_calls", "response_format"]
ROUTES = {
    "vllm": ["/health", "/version", "/v1/models", "/tokenize", "/v1/chat/completions"],
    "sglang": ["/health", "/model_info", "/server_info", "/v1/models", "/tokenize", "/v1/chat/completions"],
}
COUNTED = ["model", "messages", "tools", "chat_template_kwargs", "reasoning_effort"]
FIELDS = {
    "vllm": {
        "TokenizeChatRequest": [*COUNTED, "response_format"],
        "TokenizeCompletionRequest": ["prompt", "add_special_tokens"],
        "TokenizeResponse": ["tokens"],
        "ChatMessage": ["content", "reasoning", "tool_calls"],
        "UsageInfo": ["prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details"],
        "PromptTokenUsageInfo": ["cached_tokens"],
        "CompletionTokenUsageInfo": ["reasoning_tokens"],
        "ModelCard": ["id", "root", "max_model_len"],
    },
    "sglang": {
        "TokenizeRequest": [*COUNTED, "prompt", "add_special_tokens"],
        "TokenizeResponse": ["tokens"],
        "ChatMessage": ["content", "reasoning_content", "tool_calls"],
        "UsageInfo": ["prompt_tokens", "completion_tokens", "prompt_tokens_details", "reasoning_tokens"],
        "PromptTokensDetails": ["cached_tokens"],
        "ModelCard": ["id", "max_model_len"],
    },
}
WORDS = {
    "vllm": ["maximum context length", "longer than the maximum model length", "--enable-auto-tool-choice"],
    "sglang": ["maximum context length", '"max_total_num_tokens"', '"model_path"', '"version"'],
}


def fields_by_class(sources):
    classes = {}
    for source in sources:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ClassDef):
                names = (line.target.id for line in node.body if isinstance(line, ast.AnnAssign))
                classes.setdefault(node.name, set()).update(names)
    return classes


def lacks(kind, wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist() if name.endswith(".py")}

    def matching(pattern):
        return [source for name, source in files.items() if re.search(pattern, name)]

    arguments = matching(r"engine/arg_utils|common/cli_args|srt/server_args|arg_groups/fields/")
    flags = set(re.findall(r'"(--[a-z0-9-]+)"', "".join(arguments)))
    # Both turn the fields of their settings classes into flags.
    flags |= {"--" + name.replace("_", "-") for names in fields_by_class(arguments).values() for name in names}
    if kind == "vllm":
        flags |= {"--no-" + flag[2:] for flag in flags}
    sent = INTERFACE[kind]
    used = [word for word in sent["args"].split() if word.startswith("--")] + OTHER_FLAGS[kind]
    yield from (f"the flag {flag}" for flag in used if flag not in flags)

    everything, served = "".join(files.values()), "".join(matching("entrypoints/"))
    yield from (f"the route {route}" for route in ROUTES[kind] if f'"{route}"' not in served)
    yield from (f"the text {text}" for text in [*sent["env"], *WORDS[kind]] if text not in everything)
    classes = fields_by_class(matching(r"entrypoints/.*protocol\.py"))
    for name, fields in {**FIELDS[kind], "ChatCompletionRequest": [*sent["request"], *OTHER_KEYS]}.items():
        yield from (f"{name}.{field}" for field in fields if field not in classes.get(name, ()))


missing = []
for kind, wheel in zip(["vllm", "sglang"], sys.argv[1:], strict=True):
    found = list(lacks(kind, wheel))
    print(f"{Path(wheel).name}: {'lacks ' + ', '.join(found) if found else 'has all that rtinctl uses'}")
    missing += found
sys.exit(bool(missing))
