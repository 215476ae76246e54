"""Unchanged scripts on the SDKs and frameworks that people use, as conditions of a study."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

STUDY = """
name = "own"
suite = "tsp"
conditions = ["mine"]
programs.mine = {{ command = ["python3", "mine.py"], files = ["mine.py"] }}
tasks.source = "tasks.jsonl"
model = {{ id = "served", runtime = {{ kind = "openai", url = "{url}" }} }}
budget = [{{ name = "calls", model_invocations = {calls} }}]
"""
PRELUDE = """
import asyncio, openai, pydantic
client, messages = openai.OpenAI(), [{"role": "user", "content": "Say four."}]
ask = {"model": "gpt-4o", "messages": messages}
add = {"name": "add", "parameters": {"type": "object"}}
class Answer(pydantic.BaseModel):
    word: str
"""


class Model(BaseHTTPRequestHandler):
    """Calls a tool if it may and has not, follows a schema if it has one, and otherwise says four."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": '{"word": "four"}' if "response_format" in body else "four"}
        if "tools" in body and body["messages"][-1]["role"] != "tool":
            call = {"id": "call1", "function": {"name": body["tools"][0]["function"]["name"], "arguments": '{"a": 2}'}}
            message = {"content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 90, "completion_tokens": 10}
        self.send_response(200)
        self.end_headers()
        choices = [{"message": message, "finish_reason": "stop"}]
        self.wfile.write(json.dumps({"choices": choices, "usage": usage}).encode())


@pytest.fixture
def environment(environment):
    return environment | {"VIRTUAL_ENV": sys.prefix}


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


CHAT = """
assert client.models.list().data[0].id == "served"
reply = client.chat.completions.create(**ask, n=2)
assert (reply.model, reply.usage.total_tokens, [own.message.content for own in reply.choices]) == ("served", 200, ["four"] * 2)
chunks = list(client.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True}))
assert chunks[0].choices[0].delta.content == "four" and chunks[-1].usage.total_tokens == 100
assert client.chat.completions.parse(**ask, response_format=Answer).choices[0].message.parsed.word == "four"
tools = [{"type": "function", "function": {**add, "strict": True}}]
with client.chat.completions.stream(**ask, tools=tools) as stream:
    said = stream.get_final_completion().choices[0].message
assert said.tool_calls[0].function.arguments == '{"a": 2}'
messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "4"}]
print(asyncio.run(openai.AsyncOpenAI().chat.completions.create(**ask, tools=tools)).choices[0].message.content)
try:
    client.chat.completions.create(**ask)
    raise SystemExit("the budget let a seventh call through")
except openai.APIStatusError as error:
    assert error.code == "budget_exceeded"
"""
RESPONSES = """
ask = {"model": "gpt-4o", "input": messages, "instructions": "Be brief."}
assert client.responses.create(model="gpt-4o", input="Say four.").output_text == "four"
assert client.responses.parse(**ask, text_format=Answer).output_parsed.word == "four"
tools = [{"type": "function", **add}]
with client.responses.stream(**ask, tools=tools) as stream:
    (call,) = stream.get_final_response().output
assert (call.name, call.arguments) == ("add", '{"a": 2}')
messages += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "4"}]
with client.responses.stream(**ask, tools=tools) as stream:
    print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
    assert stream.get_final_response().usage.total_tokens == 100
"""


@pytest.mark.parametrize(("script", "calls"), [(CHAT, 6), (RESPONSES, 4)], ids=["chat", "responses"])
def test_the_client_works_and_every_call_is_charged(rtinctl, tmp_path, url, script, calls):
    (tmp_path / "mine.py").write_text(PRELUDE + script)
    (tmp_path / "tasks.jsonl").write_text('{"input": "2 + 2?", "target": "four"}')
    (tmp_path / "study.toml").write_text(STUDY.format(url=url, calls=calls))
    rtinctl("run study.toml --out out")
    row = json.loads(rtinctl("export out"))
    assert (row["passed"], row["model_invocations"], row["total_tokens"]) == (True, calls, 100 * calls), row


def rows_of(rtinctl, tmp_path, url, script, tasks=1, calls=9):
    (tmp_path / "mine.py").write_text(script)
    (tmp_path / "tasks.jsonl").write_text('{"input": "2 + 2?", "target": "four"}\n' * tasks)
    study = STUDY.format(url=url, calls=calls).replace('kind = "openai"', 'kind = "openai", slots = 1')
    (tmp_path / "study.toml").write_text(study)
    rtinctl("run study.toml --out out")
    return [json.loads(line) for line in rtinctl("export out").splitlines()]


AGENTS = """
import sys
from agents import Agent, Runner, function_tool
@function_tool
def double(a: int) -> int:
    return 2 * a
print(Runner.run_sync(Agent(name="Sums", tools=[double]), sys.stdin.read()).final_output)
"""
ANTHROPIC = """
import anthropic
client, messages = anthropic.Anthropic(), [{"role": "user", "content": "Say four."}]
ask = {"model": "claude-opus-5", "max_tokens": 99, "tools": [{"name": "add", "input_schema": {"type": "object"}}]}
with client.messages.stream(**ask, messages=messages, system="Be brief.") as stream:
    (call,) = stream.get_final_message().content
assert call.input == {"a": 2}
result = {"type": "tool_result", "tool_use_id": call.id, "content": "4"}
messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
print(client.messages.create(**ask, messages=messages).content[0].text)
"""
LANGCHAIN = """
from langchain.agents import create_agent
def double(a: int) -> int:
    "Doubles a number."
    return 2 * a
print(create_agent("MODEL", tools=[double]).invoke({"messages": "Say four."})["messages"][-1].text)
"""
FRAMEWORKS = {
    "openai-agents": AGENTS,
    "anthropic": ANTHROPIC,
    "langchain-openai": LANGCHAIN.replace("MODEL", "openai:gpt-5.6"),
    "langchain-anthropic": LANGCHAIN.replace("MODEL", "anthropic:claude-opus-5"),
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_framework_works_with_its_defaults(rtinctl, tmp_path, url, name):
    rows = rows_of(rtinctl, tmp_path, url, FRAMEWORKS[name], tasks=2)
    assert [(row["passed"], row["model_invocations"]) for row in rows] == [(True, 2)] * 2, rows


LEAVES_TRACES = """
import json, os, pathlib, subprocess, sys
import pydantic
kept = pathlib.Path(os.environ["TMPDIR"], "kept")
assert not hasattr(pydantic, "kept") and not kept.exists()
assert json.load(open("rtin-task.json"))["text"] == sys.stdin.read()
pydantic.kept = kept.write_text("x")
LEFTOVER
print(os.getppid(), file=sys.stderr)
print("four")
"""


@pytest.mark.parametrize(("leftover", "starts"), [("", 1), ("subprocess.Popen(['sleep', '60'])", 3)])
def test_a_warm_start_carries_nothing_between_rows(rtinctl, tmp_path, url, leftover, starts):
    rows = rows_of(rtinctl, tmp_path, url, LEAVES_TRACES.replace("LEFTOVER", leftover), tasks=3)
    assert all(row["passed"] for row in rows), rows
    assert len({row["details"]["program"]["stderr"] for row in rows}) == starts


def test_the_example_agent_runs(rtinctl):
    rtinctl("init")
    rtinctl("run agent.toml --fixture --out out")
    rows = [json.loads(line) for line in rtinctl("export out").splitlines()]
    assert {(row["condition"], row["outcome"], row["model_invocations"]) for row in rows} == {
        ("C0", "completed", 6),
        ("checker", "completed", 6),
    }
