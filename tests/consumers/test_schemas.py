"""The JSON Schemas in `schemas` against what `rtinctl`, taken from PATH, reads and writes."""

import functools
import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[2]
V1 = ROOT / "tests/formats/v1"
DIGEST = "sha256:" + "0" * 64


@functools.cache
def schema(kind):
    return json.loads((ROOT / f"schemas/{kind}.schema.json").read_text(encoding="utf-8"))


def problems(kind, document):
    errors = Draft202012Validator(schema(kind)).iter_errors(document)
    return [f"{error.json_path}: {error.message[:200]}" for error in errors]


def json_lines(text):
    documents = [json.loads(line) for line in text.split("\n") if line]
    assert documents
    return documents


def check_lines(kind, text):
    for document in json_lines(text):
        assert problems(kind, document) == []


@pytest.fixture
def program(tmp_path):
    """Runs rtinctl in the test's folder, apart from the user's own state and settings."""
    settings = tmp_path / "settings.toml"
    settings.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RTIN_")}
    environment |= {"RTIN_STATE_DIR": str(tmp_path / "state"), "RTIN_SETTINGS": str(settings)}

    def run(*arguments, succeeds=True):
        command = ["rtinctl", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=120, check=False
        )
        assert (done.returncode == 0) == succeeds, done.stderr
        return done.stdout if succeeds else done.stderr

    return run


@pytest.mark.parametrize("kind", ["study", "task", "row", "receipt"])
def test_a_schema_is_valid_and_self_contained(kind):
    Draft202012Validator.check_schema(schema(kind))
    assert schema(kind)["$id"] == f"urn:rtin:schema:{kind}:1"
    references = set(re.findall(r'"\$ref": "(.*?)"', json.dumps(schema(kind))))
    assert references == {f"#/$defs/{name}" for name in schema(kind).get("$defs", {})}


def test_the_examples_validate():
    files = [V1 / "study.toml", *(ROOT / "examples").rglob("*.toml")]
    documents = {file: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
    studies = {file: document for file, document in documents.items() if "tasks" in document}
    assert {study.get("suite") for study in studies.values()} >= {"tsp", "heldout"}
    for file, study in studies.items():
        assert problems("study", study) == [], file
    for file in [V1 / "tasks.jsonl", *(ROOT / "examples").rglob("*.jsonl")]:
        check_lines("task", file.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("suite", "corpus"),
    [("tsp", "dev"), ("tsp", "heldout"), ("tsp", "challenge"), ("heldout", "dev"), ("heldout", "heldout")],
)
def test_built_in_tasks_validate(program, suite, corpus):
    check_lines("task", program("corpus", "show", "--suite", suite, f"builtin:{corpus}"))


def write_study(folder, suite, /, task=None, **keys):
    """A small study with its tasks. Each of `keys` is a top-level key's value in TOML, or None to leave it out."""
    usual = {
        "tsp": {"input": "What is 2 + 2?", "target": "four"},
        "heldout": {"query": "Close ticket 41", "routes": ["close"]},
    }
    (folder / "tasks.jsonl").write_text(json.dumps(usual[suite] if task is None else task) + "\n")
    tool = {"route": "close", "description": "Close a ticket", "effect": "write"}
    (folder / "tools.jsonl").write_text(json.dumps(tool) + "\n")
    keys = {
        "name": '"small"',
        "suite": f'"{suite}"',
        "conditions": '["C0", "C4"]' if suite == "tsp" else '["FULL", "ORACLE"]',
        "tasks": '{ source = "tasks.jsonl" }' if suite == "tsp" else '{ source = "." }',
        "model": model(),
    } | keys
    text = "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
    (folder / "study.toml").write_text(text)
    return tomllib.loads(text)


def model(own="", runtime=""):
    return f'{{ id = "scripted", {own} runtime = {{ {runtime} kind = "fixture" }} }}'


RIGHT_STUDIES = [
    ("tsp", {}),
    ("heldout", {}),
    ("tsp", {"model": None, "models": f"{{ other = {model()} }}"}),
    ("tsp", {"model": model('temperature = 2, memory = { weights = 5, kv_per_token = " 1.5kib " },')}),
    ("tsp", {"model": model(runtime='gpus = [0, "GPU-1"], rope_scaling = { type = "yarn", factor = 4 },')}),
    ("tsp", {"protocol": '{ children = 256, constrain = "envelope", trigger = { price = 0 } }'}),
    ("tsp", {"suite": None, "conditions": '{ a = {}, b = { prompt = "Say {{ input }}", stop = "END" } }'}),
    ("heldout", {"catalog_sizes": '["ALL"]', "protocol": '{ turns = 100, constrain = "route" }'}),
    ("heldout", {"conditions": '["C0+FULL", "C5+SR-1000-STATE-AWARE"]', "retriever": '{ kind = "bm25" }'}),
]
# With the key that the program must blame. Rules that span keys are left to `plan`.
WRONG_STUDIES = [
    ("tsp", {"sead": "1"}, "sead"),
    ("tsp", {"name": '" "'}, "name"),
    ("tsp", {"repeats": "0"}, "repeats"),
    ("tsp", {"conditions": '["C0", "C0"]'}, "conditions[1]"),
    ("tsp", {"model": model("top_p = 0,")}, "model.top_p"),
    ("tsp", {"model": model('pin = { weights = "abc" },')}, "model.pin.weights"),
    ("tsp", {"model": model(runtime="slots = 4097,")}, "model.runtime.slots"),
    ("tsp", {"budget": '[{ name = "big", peak_memory = "2 lots" }]'}, "budget[0].peak_memory"),
    ("tsp", {"hypothesis": '[{ condition = "C4", direction = "up" }]'}, "hypothesis[0].direction"),
    ("tsp", {"protocol": "{ turns = 3 }"}, "protocol.turns"),
    ("heldout", {"protocol": "{ children = 17 }"}, "protocol.children"),
]


@pytest.mark.parametrize(("suite", "keys"), RIGHT_STUDIES)
def test_both_accept_a_right_study(program, tmp_path, suite, keys):
    assert problems("study", write_study(tmp_path, suite, **keys)) == []
    program("plan", "study.toml")


@pytest.mark.parametrize(("suite", "keys", "blamed"), WRONG_STUDIES)
def test_both_refuse_a_wrong_study(program, tmp_path, suite, keys, blamed):
    assert problems("study", write_study(tmp_path, suite, **keys))
    assert f"`{blamed}`" in program("plan", "study.toml", succeeds=False)


def structured(family, key, **fields):
    return {"family": family, "input": "Do it.", "requirements": [{"id": "R1", "text": "done", **key}], **fields}


def one_step(**step):
    return {"query": "Close it", "steps": [{"route": "close", **step}]}


TASKS = [
    ("tsp", True, {"id": 7, "input": "2 + 2?", "target": [4, "4.0"], "match": "Numeric", "tier": None, "own": 1}),
    ("tsp", True, structured("artifact", {"checks": [{"path": "/a", "equals": None}]}, schema={"type": "object"})),
    ("tsp", True, structured("planning", {"rules": [{"includes": ["a", "b"]}, {"before": ["a", "b"]}]})),
    ("heldout", True, {"id": 7, "query": "Close it", "routes": "close", "context": None, "comment": 1}),
    ("heldout", True, {"query": "Sing", "routes": []}),
    ("heldout", True, one_step(args={"id": 41, "note": {"non_empty": True}})),
    ("tsp", False, {"input": "2 + 2?", "target": "4", "sources": [{"id": "a", "text": "b", "url": "c"}]}),
    ("tsp", False, structured("planning", {"rules": [{"includes": ["a"]}, {"before": ["a"]}]})),
    ("tsp", False, structured("repository", {"tests": [{"command": "true"}]}, repository={"git": "."})),
    ("heldout", False, one_step(arguments={})),
]


@pytest.mark.parametrize(("suite", "is_right", "task"), TASKS)
def test_both_judge_a_task_alike(program, tmp_path, suite, is_right, task):
    assert (problems("task", task) == []) == is_right
    write_study(tmp_path, suite, task)
    said = program("plan", "study.toml", succeeds=is_right)
    assert is_right or "tasks.jsonl" in said


def read_receipt(bundle):
    return json.loads((bundle / "receipt.json").read_text(encoding="utf-8"))


RUNS = {
    "tsp": {
        "conditions": '["C0", "C4", "C5-forced"]',
        "tasks": '{ source = "builtin:dev", limit = 6, tiers = ["easy"], families = ["plain", "synthesis"] }',
        "model": model('top_p = 0.9, memory = { weights = "1 GiB", kv_per_token = "128 KiB" },'),
        "budget": '[{ name = "ample", total_tokens = 20000 }, { name = "tight", total_tokens = 10 }]',
        "hypothesis": '[{ condition = "C4", budget = "ample" }]',
    },
    "heldout": {
        "conditions": '["FULL", "SR-5", "C4+SR-5"]',
        "catalog_sizes": "[20]",
        "tasks": '{ source = "builtin:dev", limit = 4 }',
        "retriever": '{ kind = "bm25" }',
    },
}


@pytest.mark.parametrize("suite", RUNS)
def test_a_fresh_run_validates(program, tmp_path, suite):
    write_study(tmp_path, suite, **RUNS[suite])
    program("run", "study.toml", "--out", "bundle")
    assert problems("receipt", read_receipt(tmp_path / "bundle")) == []
    check_lines("row", program("export", "bundle", "--transcripts"))


@pytest.mark.parametrize("name", ["finished", "recursion", "tool-use"])
def test_an_old_receipt_validates(name):
    assert problems("receipt", read_receipt(V1 / name)) == []


@pytest.mark.parametrize("name", ["finished", "killed", "recursion", "tool-use"])
def test_the_rows_of_an_old_bundle_validate(program, tmp_path, name):
    shutil.copytree(V1 / name, tmp_path / "bundle")
    check_lines("row", program("export", "bundle", "--transcripts"))


def test_an_old_export_validates():
    check_lines("row", (V1 / "rows.jsonl").read_text(encoding="utf-8"))


REMOVED = object()
REVIEW = {"reviewer": "Ada", "note": "Read the rows.", "key": DIGEST, "at": "2026-01-01T00:00:00Z"}
CHANGES = [
    ("row", True, ["added_later"], {"any": "thing"}),
    ("row", False, ["task_id"], REMOVED),
    ("row", False, ["outcome"], "done"),
    ("row", False, ["passed"], 1),
    ("row", False, ["total_tokens"], "173"),
    ("row", False, ["transcript", "calls", 0, "request", "messages"], None),
    ("receipt", True, ["added_later"], 1),
    ("receipt", True, ["metric_records", "comparisons", 0, "added_later"], 1),
    ("receipt", True, ["result_state"], "REPRODUCED"),
    ("receipt", True, ["earlier_runs"], None),
    ("receipt", True, ["reviews"], [REVIEW]),
    ("receipt", False, ["reviews"], [REVIEW | {"key": "Ada's"}]),
    ("receipt", False, ["format"], 2),
    ("receipt", False, ["result_state"], "PROVEN"),
    ("receipt", False, ["receipt_digest"], REMOVED),
    ("receipt", False, ["metric_records", "comparisons", 0, "model"], REMOVED),
    ("receipt", False, ["metric_records", "conditions", 0, "metrics", "passed", "mean"], "high"),
]


@pytest.mark.parametrize(("kind", "is_right", "path", "value"), CHANGES)
def test_output_may_gain_fields_but_not_break_its_own(kind, is_right, path, value):
    rows = json_lines((V1 / "rows.jsonl").read_text(encoding="utf-8"))
    document = rows[0] if kind == "row" else read_receipt(V1 / "finished")
    *parents, last = path
    holder = functools.reduce(lambda inner, step: inner[step], parents, document)
    if value is REMOVED:
        del holder[last]
    else:
        holder[last] = value
    assert (problems(kind, document) == []) == is_right
