"""Each export, and the receipt, opened by the program that it is for."""

import json
import subprocess
import urllib.request
from xml.etree import ElementTree

import duckdb
import krippendorff
import pandas
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from inspect_ai.log import read_eval_log
from markdown_it import MarkdownIt
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey


@pytest.fixture
def rows(rtinctl):
    rtinctl("init")
    rtinctl("run fixture.toml --out out")
    return [json.loads(line) for line in rtinctl("export out").splitlines()]


def test_pandas_and_duckdb_read_the_same_rows(rtinctl, rows, tmp_path):
    rtinctl("export out --format parquet --to rows.parquet")
    rtinctl("export out --format csv --to rows.csv")
    relation = duckdb.read_parquet(str(tmp_path / "rows.parquet"))
    read = [dict(zip(relation.columns, values, strict=True)) for values in relation.fetchall()]
    assert read == [{name: value for name, value in row.items() if name != "details"} for row in rows]
    for frame in pandas.read_parquet(tmp_path / "rows.parquet"), pandas.read_csv(tmp_path / "rows.csv"):
        assert frame["passed"].tolist() == [row["passed"] for row in rows]
        assert frame["energy_joules"].isna().all()


def test_inspect_reads_the_log(rtinctl, rows, tmp_path):
    rtinctl("export out --format inspect --to log.json")
    log = read_eval_log(str(tmp_path / "log.json"))
    assert log.status == "success" and "fixture" in log.eval.task
    grades = {sample.metadata["row"]: sample.scores["passed"].value for sample in log.samples}
    assert grades == {row["row"]: "C" if row["passed"] else "I" for row in rows}
    assert sum(len(sample.events) for sample in log.samples) == sum(row["model_invocations"] for row in rows)
    assert any(sample.target for sample in log.samples)
    arms = json.loads(rtinctl("report out --json"))["conditions"]
    accuracies = [score.metrics["accuracy"].value for score in log.results.scores]
    assert accuracies == [arm["metrics"]["passed"]["mean"] for arm in arms]


def test_securesystemslib_verifies_the_receipt_and_no_other(rows, tmp_path):
    signed = json.loads((tmp_path / "out/receipt.dsse.json").read_text())
    public = load_pem_public_key((tmp_path / "out/signer.pub").read_bytes())
    key = SSlibKey.from_crypto(public, keyid=signed["signatures"][0]["keyid"])
    envelope = Envelope.from_dict(signed)
    assert envelope.verify([key], 1)
    assert json.loads(envelope.payload)["predicate"] == json.loads((tmp_path / "out/receipt.json").read_text())
    envelope.payload += b" "
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)


def test_alpha_is_the_krippendorff_packages(rtinctl, rows, tmp_path, environment):
    def rate(rater, score_of):
        command = ["rtinctl", "rate", "out", "--rater", rater]
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
            url = server.stdout.readline().strip()

            def call(path, body=None):
                return json.load(urllib.request.urlopen(url + path, body and json.dumps(body).encode()))

            given, page = [], call("next")
            while item := page["item"]:
                score = score_of(len(item["task"]) + len(item["answer"]))
                given.append((item["task"], item["answer"], score))
                page = call("rating", {"position": item["position"], "score": score})
            call("finish", {"now": True})
        return [score for *_, score in sorted(given)]

    scores = [rate("one", lambda size: 1 + size % 3), rate("two", lambda size: 1 + size % 3 if size % 2 else 2)]
    ratings = json.loads(rtinctl("report out --json"))["ratings"]
    assert ratings["disagreements"] == sum(one != two for one, two in zip(*scores, strict=True)) > 0
    assert ratings["alpha"] == pytest.approx(krippendorff.alpha(scores, level_of_measurement="ordinal"))
    assert "every figure recomputed" in rtinctl("verify out")


def test_junit_and_markdown_keep_any_name_as_text(model, rtinctl, tmp_path):
    model.write_study()
    study = tmp_path / "study.toml"
    name = '<b>"A" & @all</b> | *x* ]]>'
    study.write_text(study.read_text().replace('"doubling"', f"'{name}'"))
    rtinctl("run study.toml --out bundle --gate")
    suite = ElementTree.fromstring(rtinctl("export bundle --format junit")).find("testsuite")
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == (name, "2", "0")
    assert suite[1].get("name") == "Hypothesis 1: “careful” passes more tasks than “terse”"
    html = MarkdownIt("commonmark").enable("table").render(rtinctl("export bundle --format markdown"))
    assert html.count("<table>") == 2
    assert not any(markup in html for markup in ["<b>", "<em>", "@all"])
