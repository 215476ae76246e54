"""Studies for the pages' tests, and a model server with known replies."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

HOSTILE = (
    "</script><script>window.injected = 1</script><!-- <img src=x onerror='window.injected = 1'>"
    "<svg onload='window.injected = 1'><b class=injected>bold</b> &amp;"
)
TASKS = 60
LANGUAGES = ["en", "ko", "es"]
TWO_PROMPTS = """
[conditions.terse]
[conditions.careful]
prompt = "Think carefully. {{ input }}"
[[hypothesis]]
condition = "careful"
"""

QUOTE = "The well at Sørby is 40 metres deep."
TSP_CONDITIONS = ["C0", "C1", "C4"]
SUMS = 5
TSP_TASKS = [
    {"id": "markup", "input": f"Repeat this markup. {HOSTILE}", "target": "never said"},
    {
        "id": "well",
        "family": "synthesis",
        "input": "Report on the well.",
        # Bytes, code points and UTF-16 units all differ before the quote.
        "sources": [{"id": "survey", "text": f"Überblick 井戸 🪣 <b class=injected>. {QUOTE} It rained."}],
        "requirements": [
            {"id": "R1", "text": "its depth", "facts": [{"value": 40, "spans": [{"source": "survey", "quote": QUOTE}]}]}
        ],
    },
    *({"id": f"sum-{n}", "input": f"What is {n} plus {7 - n}?", "target": "7"} for n in range(SUMS)),
]
TSP_STUDY = f"""
name = "pages"
suite = "tsp"
seed = 1
conditions = {json.dumps(TSP_CONDITIONS)}
tasks.source = "tasks.jsonl"
[model]
id = "scripted"
memory = {{ weights = "1 GiB", kv_per_token = "128 KiB" }}
runtime = {{ kind = "fixture", script = "replies.toml" }}
[[hypothesis]]
condition = "C4"
"""


def write_tsp_study(folder):
    """A fixture study in which C1 alone gets the well's depth wrong."""

    def claim(depth):
        claims = [{"id": "c1", "subject": "R1", "value": depth, "evidence": [{"source": "survey", "quote": QUOTE}]}]
        return json.dumps({"claims": claims, "unmet": []})

    replies = [
        (["Repeat this markup"], f"Final answer: {HOSTILE}"),
        (["Report on the well", "Write a short plan"], claim("90")),
        (["Report on the well"], claim("40")),
        ([" plus "], "Final answer: 7"),
    ]
    rules = (
        f"[[reply]]\nwhen = {json.dumps([*when, 'the result.'])}\nsay = {json.dumps([say])}\n" for when, say in replies
    )
    (folder / "replies.toml").write_text("".join(rules))
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in TSP_TASKS))
    (folder / "study.toml").write_text(TSP_STUDY)


def assert_nothing_injected(page):
    assert page.evaluate("window.injected") is None
    expect(page.locator("img, .injected, [onload]")).to_have_count(0)


def doubling(request):
    """Asked plainly, it doubles 30 of the 60 numbers. Asked to think, it doubles 54, of which 27 are others. When it
    samples, it is right six times in ten, and its mistakes scatter."""
    prompt = request["messages"][-1]["content"]
    if "Verdict: PASS" in prompt:
        number, reply = re.search(r"Double (\d+)", prompt)[1], prompt.split("<reply>")[1]
        return f"I checked the sum. Verdict: {'PASS' if str(2 * int(number)) in reply else 'FAIL'}"
    number = int(re.search(r"Double (\d+)", prompt)[1])
    draw = zlib.crc32(f"{request.get('seed')} {prompt}".encode())
    if "carefully" in prompt:
        is_right = number % 20 not in (0, 1)
    else:
        is_right = draw % 10 < 6 if request.get("temperature") else number % 2 == 0
    return f"The answer is {2 * number if is_right else 1001 + 2 * (draw % 50)}."


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_probe = "rtinctl's probe" in json.dumps(request)
        if not is_probe:
            self.server.permits.acquire()
        text = '{"ok": true}' if is_probe else self.server.reply(request)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    """Each call takes one of `permits`, so a test can hold a run at any point."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.reply, self.permits = folder, doubling, threading.Semaphore(10**9)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A run that is stopped hangs up."""

    def hold_after(self, calls):
        self.permits = threading.Semaphore(calls)

    def write_study(self, tables=TWO_PROMPTS, tasks=TASKS):
        lines = [
            f"t{n},Double {n} please.,{2 * n},{LANGUAGES[n % 3]},{'small' if n < 20 else 'large'}\n"
            for n in range(tasks)
        ]
        (self.folder / "tasks.csv").write_text("id,input,target,language,size\n" + "".join(lines))
        runtime = f'{{ kind = "openai", url = "http://127.0.0.1:{self.server_port}/v1", slots = 4 }}'
        start = f'name = "doubling"\ntasks.source = "tasks.csv"\nmodel = {{ id = "doubler", runtime = {runtime} }}\n'
        (self.folder / "study.toml").write_text(start + tables.replace("RUNTIME", runtime))
