"""Follows each guide in docs/guides as a reader would, with every command taken from its Markdown.

A `sh` block is run. A block after "Save this as `NAME`:" is written to that file, and any other `toml` block must equal
the file that its paragraph names last. A `text` block must match what the last command printed, but for its figures.
`-k compare_prompts` selects the first guide, which needs only pytest, `rtinctl` and the small model.
"""

import contextlib
import csv
import hashlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
BLOCK = re.compile(r"(.*?)^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OWN_SERVER = "http://127.0.0.1:8000"
PROBLEMS = 1319
PATIENCE = 600


class Block(NamedTuple):
    introduction: str
    language: str
    text: str


class Reader:
    """Goes through one guide's blocks in order, in an empty folder."""

    def __init__(self, name, scratch, environment):
        markdown = (GUIDES / f"{name}.md").read_text(encoding="utf-8")
        self.blocks = [Block(*found) for found in BLOCK.findall(markdown)]
        assert 2 * len(self.blocks) == markdown.count("```"), "a block is indented, or not closed"
        self.scratch, self.folder, self.environment = scratch, scratch / "empty", environment
        self.folder.mkdir()
        self.processes, self.printed = [], ""

    def read_on(self):
        """Saves or checks each block up to the next that has commands."""
        while self.blocks and self.blocks[0].language not in ("sh", "yaml"):
            introduction, language, text = self.blocks.pop(0)
            if saved := re.search(r"Save this as\s`(\S+)`:\s*$", introduction):
                (self.folder / saved[1]).write_text(text)
            elif language == "text":
                assert without_figures(text) in without_figures(self.printed), self.printed
            else:
                assert text == self.file(re.findall(r"`(\S+)`", introduction)[-1])

    def take(self, words):
        self.read_on()
        text = self.blocks.pop(0).text
        assert words in text, f"the guide's next block is:\n{text}"
        return text

    def start(self, commands):
        """Output goes to a file, since a job in the background would hold a pipe open."""
        log = self.scratch / f"{len(self.processes)}.log"
        with log.open("a") as output:
            process = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", commands],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.processes.append(process)
        return process, log

    def shell(self, commands, exits=0):
        process, log = self.start(commands)
        assert process.wait(PATIENCE) == exits, f"{commands}\n{log.read_text()}"
        return log.read_text()

    def run(self, words, exits=0):
        """Runs the next block, which must have these words, and returns what it printed."""
        self.printed = self.shell(self.take(words), exits)
        return self.printed

    def serve(self, words):
        """Starts the next block, a command that serves a page, and returns its process and the address."""
        process, log = self.start(f"exec {self.take(words)}")
        deadline = time.monotonic() + PATIENCE
        while not (address := re.search(r"^http://127\.0\.0\.1:\d+/\S+(?=\n)", log.read_text(), re.MULTILINE)):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        return process, address[0]

    def file(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def report(self, bundle):
        command = ["rtinctl", "report", bundle, "--json", "--no-html"]
        return json.loads(subprocess.check_output(command, cwd=self.folder, env=self.environment))

    def verdict(self, bundle):
        (hypothesis,) = self.report(bundle)["hypotheses"]
        return hypothesis["verdict"]

    def finish(self):
        self.read_on()
        assert not self.blocks, f"nothing ran:\n{self.blocks[0].text}"

    def stop(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def without_figures(text):
    return " ".join(re.sub(r"[-+]?\d[\d,.]*", "0", text).split())


def fetch(address, body=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address, None if body is None else json.dumps(body).encode(), timeout=60) as response:
        return response.read().decode()


def reply_to(model, prompt):
    """Seven problems in ten are solved, and more by the better model, after worked examples, or with a check."""
    if prompt.startswith("Grade a reply"):
        return "Verdict: PASS"
    if "a tip for visiting" in prompt:
        return "See the old market." if "As a local" in prompt else "Have fun."
    numbers = [int(number) for number in re.findall(r"What follows (\d+)\?", prompt)]
    if not numbers:
        return "Hello."
    is_helped = model.startswith("claude") or len(numbers) > 1 or "Check your work" in prompt
    is_right = numbers[-1] % 100 < (98 if is_helped else 70)
    if "polite" in prompt and numbers[-1] % 100 in (0, 1, 98, 99):  # as many gained as lost
        is_right = not is_right
    if "rude" in prompt:
        is_right = numbers[-1] % 100 < 50
    return f"Final answer: {numbers[-1] + 1 if is_right else 0}"


def problems(numbers):
    import pyarrow.parquet

    records = [{"question": f"What follows {n}?", "answer": f"Add one.\n#### {n + 1}"} for n in numbers]
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


class StandIn(BaseHTTPRequestHandler):
    """Every model, by chat completions, and a Hub that has a made-up GSM8K."""

    def answer(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        files = self.server.files
        if self.path.startswith("/api/datasets/openai/gsm8k/revision/"):
            self.answer({"sha": "a" * 40})
        elif self.path.startswith("/api/datasets/openai/gsm8k/tree/"):
            self.answer([listing(path, content) for path, content in files.items()])
        elif content := files.get("/".join(self.path.split("/")[-2:])):
            self.answer(content)
        else:
            self.answer({}, 404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.endswith("/chat/completions"):
            self.answer({}, 404)
            return
        prompt = "\n".join(message["content"] for message in body["messages"])
        choice = {"message": {"content": reply_to(body["model"], prompt)}, "finish_reason": "stop"}
        self.answer({"choices": [choice], "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": 60}})

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def listing(path, content):
    digest = hashlib.sha256(content).hexdigest()
    return {"type": "file", "path": path, "oid": "", "size": len(content), "lfs": {"oid": digest}}


@pytest.fixture
def reader(request, tmp_path, environment):
    """The reader of the guide that the test is named after, in an active virtual environment."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "rtinctl").symlink_to(Path(shutil.which("rtinctl")).absolute())
    path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), environment["PATH"]])
    name = request.node.name.removeprefix("test_").replace("_", "-")
    reader = Reader(name, tmp_path, environment | {"PATH": path, "VIRTUAL_ENV": sys.prefix, "PIP_NO_INDEX": "1"})
    yield reader
    reader.stop()


@pytest.fixture
def served(reader, tmp_path):
    """That reader, with a stand-in for the hosted services, the Hub and a server of their own."""
    with Server(("127.0.0.1", 0), StandIn) as server:
        server.files = {
            "main/test-0.parquet": problems(range(1, PROBLEMS + 1)),
            "main/train-0.parquet": problems(range(5000, 5020)),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        reader.blocks = [block._replace(text=block.text.replace(OWN_SERVER, origin)) for block in reader.blocks]
        reader.environment = {name: value for name, value in reader.environment.items() if not name.startswith("HF_")}
        reader.environment |= {"HF_ENDPOINT": origin, "HF_HOME": str(tmp_path / "hub")}
        reader.environment |= {"OPENAI_BASE_URL": f"{origin}/v1", "OPENAI_API_KEY": "stand-in-key"}
        reader.environment |= {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_API_KEY": "stand-in-key"}
        yield reader
        server.shutdown()


def test_every_guide_is_followed_here_and_listed_in_the_index():
    index = (GUIDES.parent / "README.md").read_text(encoding="utf-8")
    for guide in GUIDES.glob("*.md"):
        assert f"test_{guide.stem.replace('-', '_')}" in globals()
        assert f"(guides/{guide.name})" in index


def test_compare_prompts(reader):
    reader.run("rtinctl init")
    reader.run("rtinctl run quickstart.toml")
    assert reader.verdict("result") == "holds"
    assert "<html" in reader.file("result/report.html")
    assert "detect" in reader.run("rtinctl plan mine.toml")
    assert reader.verdict("mine") == "undecided"
    reader.finish()


def test_compare_models(served):
    served.run("--out better")
    assert served.verdict("better") == "holds"
    assert served.report("better")["stopping"]["tasks_run"] < PROBLEMS
    assert "<html" in served.file("better/report.html")
    served.run("--out cheaper")
    assert served.verdict("cheaper") == "holds"
    assert "margin = -0.02" in served.file("cheaper/study.toml")
    served.finish()


def test_run_a_benchmark(served):
    assert "humaneval" in served.run("--out score")
    (score,) = served.report("score")["conditions"]
    assert score["metrics"]["passed"]["mean"] == pytest.approx(0.7, abs=0.1)
    served.run("--out shots")
    assert served.verdict("shots") == "holds_at_higher_cost"
    rows = list(csv.DictReader(io.StringIO(served.file("rows.csv"))))
    assert len(rows) == 400
    served.finish()


def test_test_an_agent(served):
    served.run("pip install")
    assert "under agent" in served.run("rtinctl run")
    (hypothesis,) = served.report("result")["hypotheses"]
    assert (hypothesis["verdict"], hypothesis["cost_ratio"]) == ("holds", pytest.approx(1))
    assert "<html" in served.file("result/report.html")
    served.finish()


def test_judge_free_text(served):
    served.run("rtinctl run")
    assert served.verdict("result") == "undecided"  # this judge passes everything
    page, address = served.serve("rtinctl rate")
    shown = json.loads(fetch(f"{address}next"))
    while item := shown["item"]:
        score = len(shown["scale"]) if "market" in item["answer"] else 1
        shown = json.loads(fetch(f"{address}rating", {"position": item["position"], "score": score}))
    fetch(f"{address}finish", {})
    assert page.wait(PATIENCE) == 0
    assert "agree" in served.run("rtinctl report")
    agreement = {
        own["condition"]: (own["labels"], own["agreement"]) for own in served.report("result")["judge_agreement"]
    }
    assert agreement == {"plain": (20, 0), "local": (20, 1)}
    assert served.verdict("result") == "holds"
    served.finish()


def test_gate_a_change(served):
    served.run("--gate")
    cases = list(ElementTree.fromstring(served.file("gate.xml")).iter("testcase"))
    assert [case.find("failure") for case in cases] == [None, None]

    # The workflow meets a change that does harm.
    (served.folder / "gate.toml").write_text(served.file("gate.toml").replace("polite", "rude"))
    served.environment["GITHUB_STEP_SUMMARY"] = str(served.folder / "summary.md")
    workflow = served.take("if: always()")
    gate, summary = re.findall(r"^- run: (.*)", workflow, re.MULTILINE)
    assert workflow.index("if: always()") > workflow.index(summary)
    served.shell(gate, exits=1)
    served.shell(summary)
    assert served.verdict("ci") == "refuted"
    assert "gate" in served.file("summary.md").lower()
    served.finish()


def test_go_to_a_cluster(reader):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    reader.environment |= {"RTIN_LISTEN": address, "RTIN_COORDINATOR": f"http://{address}"}
    reader.run("rtinctl submit")
    page, address = reader.serve("rtinctl view")
    assert "<html" in fetch(address)
    page.send_signal(signal.SIGINT)
    page.wait(PATIENCE)
    reader.run("rtinctl verify")
    assert reader.verdict("result") == "holds"

    assert reader.take("helm install").startswith("helm install")
    assert "docs/guides/go-to-a-cluster.md" in (GUIDES.parents[1] / "tests" / "kubernetes").read_text()  # which runs it
    reader.finish()
