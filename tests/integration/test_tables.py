"""`train`, `evaluate` and `replay` on tables."""

import gzip
import io
import re
import shutil
from base64 import b64decode
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster
from playwright.sync_api import sync_playwright
from sklearn.metrics import f1_score, roc_auc_score

from arpwarden.cli import main
from arpwarden.engine.column_mapping import match_columns
from arpwarden.model import Input, Model
from arpwarden_plugins.sources.table import reader
from arpwarden_training.data.splits import TRAINING
from arpwarden_training.data.table_loader import LabelOptions, load_tables
from arpwarden_training.models.onnx_export import serialise_model
from arpwarden_training.pipeline import fit_row_model
from arpwarden_training.planning import plan_training
from arpwarden_training.settings import TrainingSettings
from tests.support.environment import ROOT, require, require_programs
from tests.support.tables import build_table, get_labels, write_csv
from tests.support.wire import ATTACK

SMALL_FOREST = "--forest", "small"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    table_path = write_csv(build_table(), directory / "ward.csv")
    arguments = table_path, "-o", directory / "m.onnx", "--html", directory / "report.html", *SMALL_FOREST
    assert main(["train", *map(str, arguments), "--descriptors", "shifts"]) == 0
    return directory / "m.onnx"


@pytest.fixture
def evaluate(run, model_path, tmp_path):
    def evaluate(table_or_path):
        is_table = isinstance(table_or_path, pl.DataFrame)
        path = write_csv(table_or_path, tmp_path / "new.csv") if is_table else table_or_path
        return run("evaluate", model_path, path, "--json")

    return evaluate


@pytest.fixture
def replay_table(replay, model_path):
    def replay_table(table, **options):
        config = f"{{detectors: {{forest: {{model: {model_path}}}}}, quiet_seconds: 60}}"
        return replay(table.write_csv().encode(), "--source", "table", config=config, **options)

    return replay_table


def test_evaluate_matches_scikit_learn_at_any_block_size(evaluate, model_path, tmp_path, monkeypatch):
    table = build_table(seed=1)
    model = Model(model_path)
    (chunk,) = reader.read_table(str(write_csv(table, tmp_path / "a.csv")))
    scores = model.score(chunk.features(match_columns(model.card.features, chunk.headings)))
    report = evaluate(table).summary
    assert report["test"]["f1"] == pytest.approx(f1_score(get_labels(table), scores >= model.card.threshold))
    assert report["test"]["auc"] == pytest.approx(roc_auc_score(get_labels(table), scores))
    assert report["test"]["f1"] > 0.85
    assert report["repairs"] == {}
    monkeypatch.setattr(reader, "BLOCK_BYTES", 5000)
    assert evaluate(table).summary == report


def encode_parquet(table):
    file = io.BytesIO()
    table.write_parquet(file)
    return file.getvalue()


ENCODERS = {
    "gzip": lambda table: gzip.compress(table.write_csv().encode()),
    "german": lambda table: table.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode(),
    "quoted commas": lambda table: table.write_csv(decimal_comma=True, quote_style="always").encode(),
    "tabs and BOM": lambda table: table.write_csv(separator="\t").encode("utf-8-sig"),
    "title and gaps": lambda table: f"Ward 4,,\n\n{table[:9].write_csv()},,,\n\n{table[9:].write_csv()}End\n".encode(),
    "thousands": lambda table: (
        table.with_columns(Load=pl.Series(map("{:,}".format, table["Load"]))).write_csv().encode()
    ),
    "units and total": lambda table: (table.write_csv().replace("\n", "\n,,µs,,µs\n", 1) + "Total,,9,9\n").encode(),
    "upper case": lambda table: table.write_csv().upper().replace(",", ", ").encode(),
    "parquet": encode_parquet,
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_metrics_do_not_depend_on_file_format(evaluate, tmp_path, encoding):
    table = build_table(450, seed=1)
    (tmp_path / "encoded").write_bytes(ENCODERS[encoding](table))
    assert evaluate(tmp_path / "encoded").summary["test"] == evaluate(table).summary["test"]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"", "no header"),
        (b"1,2\n3,4\n", "no header"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n1,2,3\n", "more cells"),
        ("a,b\n1,2".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "truncated"),
        (b"a,verdict\n1,bad\n2,good\n", "--label"),
        (b"a,label\n1,bad\n2,good\n", "--benign"),
        (b"a,label\n1,0\n2,1\n", "too few"),
    ],
)
def test_invalid_table_is_rejected(run, tmp_path, content, expected_error):
    (tmp_path / "a.csv").write_bytes(content)
    run("train", tmp_path / "a.csv", "-o", tmp_path / "m.onnx").assert_usage_error(expected_error)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (("--label", "lable"), "no column 'lable'"),
        (("--keep", "nothing"), "no feature column"),
        (("--window", "5"), "only for --method rclnet"),
        (("--extractor", "claims"), "needs directories"),
        (("--html", "a.csv"), "overwrite"),
        (("--seeds", "0"), "from 1"),
        (("--split", "capture"), "at least 3"),
    ],
)
def test_invalid_options_are_rejected(run, tmp_path, monkeypatch, arguments, expected_error):
    monkeypatch.chdir(tmp_path)
    run("train", write_csv(build_table(), "a.csv"), "-o", "m.onnx", *arguments).assert_usage_error(expected_error)


def test_each_repair_is_counted(evaluate, replay_table):
    table = build_table(seed=1)
    corrupt_column = table["Load"].cast(pl.String).scatter([3, 4, 5, 6], ["", "#N/A", "Infinity", "-inf"])
    table = table.with_columns(corrupt_column, Ward=4).rename({"Total Fwd Packets": "tot_fwd_pkts"}).drop("Jitter")
    table = table.select("Load", pl.exclude("Load"))
    result = evaluate(table)
    assert result.summary["repairs"] == replay_table(table).summary["repairs"]
    assert result.summary["repairs"] == {
        "cells infinite": 2,
        "cells missing": 2,
        "columns dropped": 1,
        "columns missing": 1,
        "columns reordered": 4,
        "columns respelt": 1,
    }
    assert "Jitter" in result.err
    assert result.summary["test"]["f1"] > 0.8


def test_input_that_lacks_many_model_columns_is_rejected(evaluate, replay, model_path):
    evaluate(build_table().drop("Load", "Loss")).assert_usage_error("Load, Loss")
    evaluate(build_table().with_columns(Load=None, Loss=pl.lit("low"))).assert_usage_error("Load, Loss")
    config = f"detectors: {{forest: {{model: {model_path}}}}}"
    replay(ATTACK, config=config).assert_usage_error("'flows' lacks", "Jitter")


def test_table_replay_reports_anomalies_without_other_cells(replay_table, monkeypatch):
    table = build_table(450, seed=1).with_columns(Timestamp=pl.lit("2024-03-01 08:00:00"))
    result = replay_table(table)
    incidents = [event for event in result.get_incidents("anomaly") if event["hosts"] == ["2001:db8::66", "192.0.2.20"]]
    assert [incident["frame"] // 151 for incident in incidents] == [0, 1, 2]
    assert result.summary["rows"] == 450
    assert incidents[0]["time"].startswith("2024-03-01T08")
    assert incidents[0]["suspect_ip"] is None
    text = replay_table(table, as_json=False).out
    assert "ANOMALY [medium] Unusual traffic between 2001:db8::66 and 192.0.2.20" in text
    assert not re.search("71.43|88.87|reset", result.out + text)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 2000)
    assert replay_table(table).out == result.out


def test_paper_protocol_is_marked_in_output_and_model_name(run, tmp_path):
    table_path = write_csv(build_table(600), tmp_path / "a.csv")
    model_path = tmp_path / "m.onnx"
    output = run("train", table_path, "-o", model_path, "--protocol", "paper", *SMALL_FOREST).out
    for expected in ("PAPER PROTOCOL", "split at random", "KEPT: SrcAddr"):
        assert expected in output
    model = Model(model_path)
    assert model.card.training["chosen"] == "paper"
    assert model.name.endswith("(paper protocol)")
    assert "PAPER PROTOCOL" in run("evaluate", model_path, table_path).out


def test_rclnet_is_reproducible_and_matches_onnx_at_any_batch_size(tmp_path):
    require(find_spec("torch"), "PyTorch")
    settings = TrainingSettings(method="rclnet", window=5, epochs=2)
    plan = plan_training(load_tables([write_csv(build_table(), tmp_path / "a.csv")], LabelOptions()), settings)
    classifier, card = fit_row_model(plan, settings)
    content = serialise_model(classifier.export(), card)
    (tmp_path / "m.onnx").write_bytes(content)
    model = Model(tmp_path / "m.onnx")
    rows = plan.splits[TRAINING].compute_inputs(list(map(Input, card.features)))
    rows[::50, 1:3] = np.nan, np.inf
    expected = classifier.predict(card.prepared(rows))
    assert roc_auc_score(plan.splits[TRAINING].labels, expected) > 0.9
    for row_count in (1, 2, 7, 64, 1050):
        assert np.abs(model.score(rows[:row_count]) - expected[:row_count]).max() <= 1e-4
    assert fit_row_model(plan, settings).classifier.predict(card.prepared(rows)).tolist() == expected.tolist()
    assert str(ROOT).encode() not in content


def test_dask_cluster_gives_same_results_as_local_training(run, tmp_path):
    table_path = write_csv(build_table(600), tmp_path / "a.csv")
    arguments = "train", table_path, *SMALL_FOREST, "--descriptors", "none", "--json"
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        result = run(*arguments, "-o", tmp_path / "a.onnx", "--seeds", 2, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 2
    local_results = [run(*arguments, "-o", tmp_path / f"{seed}.onnx", "--seed", seed) for seed in (42, 43)]
    expected_auc = np.mean([local_result.summary["test"]["auc"] for local_result in local_results])
    assert result.summary["seeds"]["auc"]["mean"] == pytest.approx(expected_auc)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "42.onnx").read_bytes()


def test_html_report_renders_without_external_requests(model_path):
    require_programs("chromium")
    report_path = model_path.with_name("report.html")
    requested_urls = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(report_path.as_uri())
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        text = page.inner_text("body")
        image_urls = page.evaluate("[...document.images].map(image => image.src)")
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_path.as_uri()]
    assert f"{Model(model_path).card.training['test']['f1']:.2%}" in text
    assert "SrcAddr\tcontains IP addresses, and predicts the label alone\texcluded" in text
    images = "".join(b64decode(url.partition(",")[2]).decode() for url in image_urls)
    assert not re.search(r"<i>|71\.4321|88\.8765", report_path.read_text() + images)
