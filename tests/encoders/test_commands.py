import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from nipype import Node, Workflow

from metaclean.cli import main
from metaclean.connectome.identification import correlate_rows, identify
from metaclean.io.connectome.cohort import read_cohort
from metaclean.io.encoders.models import load_encoder
from metaclean.workflows.encoders.applying import apply_encoder
from metaclean.workflows.encoders.training import fit_encoder, tune_encoder
from nipype_interfaces import encoders as nodes
from tests.encoders.simulated import SMALL, flags, make_cohort, write_cohort


def embed(*arguments):
    return main(["embed", *map(str, arguments), "--quiet", "--nthreads=1"])


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_command_function_and_nodes_agree(method, train_table, new_table, tmp_path):
    model = tmp_path / "command" / "model"
    assert embed("fit", train_table, "--method", method, "-o", model, *flags(method)) == 0
    assert [path.name for path in model.parent.iterdir()] == ["model"]
    assert embed("apply", new_table, "--model", model, "-o", tmp_path / "out") == 0
    expected = np.load(tmp_path / "out" / "embeddings.npy")
    runs = pd.read_table(tmp_path / "out" / "runs.tsv")
    assert list(runs.participant_id) == list(pd.read_table(new_table).participant_id)
    assert not runs.seen_in_training.any()

    fit_encoder(train_table, tmp_path / "model", method=method, nthreads=1, **SMALL[method])
    found = apply_encoder(new_table, tmp_path / "python", model=tmp_path / "model", nthreads=1)
    np.testing.assert_array_equal(found, expected)

    fit = Node(nodes.FitEncoder(table=train_table, method=method, settings=SMALL[method]), "fit")
    workflow = Workflow("embed", base_dir=tmp_path)
    workflow.connect(fit, "model", Node(nodes.ApplyEncoder(table=new_table), "apply"), "model")
    workflow.run()
    np.testing.assert_array_equal(np.load(tmp_path / "embed/apply/embeddings.npy"), expected)


@pytest.mark.parametrize("as_folder", [False, True])
def test_nodes_rerun_only_when_a_listed_file_changes(as_folder, model, tmp_path):
    table = write_cohort(make_cohort(3, prefix="new"), tmp_path)
    source = tmp_path if as_folder else table

    def features():
        apply = nodes.ApplyEncoder(table=source, model=model)
        path = Path(Node(apply, "apply", base_dir=tmp_path).run().outputs.embeddings_file)
        return np.load(path), path.stat().st_mtime_ns

    def hashes():
        kinds = (nodes.FitEncoder, nodes.EvaluateEncoder, nodes.TuneEncoder, nodes.ProbeEncoder)
        return [kind(table=source).inputs.get_hashval()[1] for kind in kinds]

    (before, written), hashed = features(), hashes()
    assert (features()[1], hashes()) == (written, hashed)
    (tmp_path / "new0_1.tsv").write_bytes((tmp_path / "new2_1.tsv").read_bytes())
    np.testing.assert_allclose(features()[0], before[[4, 1, 2, 3, 4, 5]], atol=1e-6)
    assert not set(hashes()) & set(hashed)


def test_a_rerun_leaves_no_old_result_and_keeps_the_users_files(
    model, train_table, new_table, tmp_path
):
    out, hfmca = tmp_path / "out", tmp_path / "hfmca"
    fit_encoder(train_table, hfmca, method="hfmca", **SMALL["hfmca"])
    apply_encoder(new_table, out, model=model)
    assert (out / "edges.tsv").exists()
    (out / "notes.tsv").write_text("mine")
    apply_encoder(new_table, out, model=hfmca)
    expected = ["embeddings.npy", "notes.tsv", "runs.tsv", "summary.json"]
    assert sorted(path.name for path in out.iterdir()) == expected


@pytest.mark.parametrize("own_model", [False, True])
def test_a_tuned_model_outlives_other_results_in_its_folder(
    own_model, model, train_table, new_table, tmp_path
):
    tune_encoder(train_table, tmp_path, trials=1, **SMALL["varconet"] | {"steps": 0})
    tuned = tmp_path / "model.safetensors"
    before = tuned.read_bytes()
    embed("apply", new_table, "--model", tuned if own_model else model, "-o", tmp_path)
    assert tuned.read_bytes() == before


def test_fingerprint_matches_the_models_features(model, train_table, new_table, tmp_path, capsys):
    assert main(["fingerprint", str(new_table), "--model", str(model), "-o", str(tmp_path)]) == 0
    features = load_encoder(model).transform(read_cohort(new_table))
    expected = identify(correlate_rows(features[::2], features[1::2]))
    assert summary(tmp_path)["identification_rate"] == pytest.approx(expected.identification_rate)
    assert summary(tmp_path)["idiff"] == pytest.approx(expected.idiff, abs=1e-3)
    assert "trained on" not in capsys.readouterr().err
    main(["fingerprint", str(train_table), "--model", str(model), "-o", str(tmp_path)])
    assert "32 of these 32 runs are of people whom" in capsys.readouterr().err


def test_evaluate_leaves_out_training_people(model, tmp_path):
    table = write_cohort(make_cohort(22, seed=2), tmp_path)  # 16 ids are the training people's
    node = nodes.EvaluateEncoder(table=table, model=model, seconds=[30, 60], windows=2)
    (tmp_path / "out").mkdir()
    outputs = node.run(cwd=tmp_path / "out").outputs
    rates = pd.read_table(outputs.identification_file)
    assert list(rates.features) == ["varconet"] * 3 + ["pearson"] * 3 + ["tangent"] * 3
    assert summary(tmp_path / "out")["n_participants"] == 6
    variation = pd.read_table(outputs.variation_file)
    total = variation.varconet_within + variation.varconet_between
    np.testing.assert_allclose(
        variation.varconet_icc, variation.varconet_between / total, atol=1e-5
    )


def test_evaluate_takes_hfmca_and_short_runs(train_table, new_table, tmp_path):
    fit_encoder(train_table, tmp_path / "model", method="hfmca", **SMALL["hfmca"])
    assert embed("evaluate", new_table, "--model", tmp_path / "model", "-o", tmp_path) == 0
    assert {line["seconds"] for line in summary(tmp_path)["identification"]} == {90}


def test_probe_writes_scores_predictions_and_connections(train_table, tmp_path):
    options = ["--label=Diagnosis", "--folds=2", "--repeats=1", *flags("varconet")]
    assert embed("probe", train_table, "-o", tmp_path, *options) == 0
    scores = pd.read_table(tmp_path / "scores.tsv")
    blocks = scores.groupby(["scheme", "site_centred"]).features.agg(list)
    assert list(blocks.index) == [("k-fold", False), ("k-fold", True), ("leave-site-out", False)]
    assert list(blocks) == [["varconet", "pearson", "pearson-framewise", "tangent"]] * 3
    own = pd.read_table(tmp_path / "predictions.tsv", dtype={"split": str}).query(
        "scheme == 'k-fold' and features == 'varconet' and not site_centred"
    )
    hits = (own.p_ASD > 0.5) == (own.label == "ASD")
    assert len(own) == 32
    assert hits.groupby(own.split).mean().mean() == pytest.approx(scores.accuracy[0])
    top = pd.read_table(tmp_path / "connections.tsv").query("features == 'pearson'").iloc[0]
    assert (top.region, top.other_region, top.weight > 0) == ("area1", "area2", True)
    assert "connections.png" in summary(tmp_path)["files"]


def test_probing_a_model_tests_only_people_new_to_it(model, tmp_path):
    table = write_cohort(make_cohort(24, 1, seed=2), tmp_path)
    options = {"label": "diagnosis", "folds": 2, "repeats": 1, "schemes": ["k-fold"]}
    (tmp_path / "out").mkdir()
    outputs = nodes.ProbeEncoder(table=table, model=model, **options).run(tmp_path / "out").outputs
    tested = set(pd.read_table(outputs.predictions_file).participant_id)
    assert tested == {f"p{person}" for person in range(16, 24)}


def test_tuned_settings_train_a_model(train_table, tmp_path):
    node = nodes.TuneEncoder(table=train_table, trials=2, settings=SMALL["varconet"] | {"steps": 1})
    outputs = node.run(cwd=tmp_path).outputs
    assert embed("fit", train_table, "--tuned", tmp_path, "--steps=2", "-o", tmp_path / "all") == 0
    best = load_encoder(outputs.model).settings()
    assert best["temperature"] == summary(tmp_path)["best"]["temperature"]
    assert load_encoder(tmp_path / "all").settings() == best | {"steps": 2}


def test_a_fine_tuned_model_writes_probabilities(model, train_table, new_table, tmp_path):
    options = ["--model", model, "--label=diagnosis", "--tuning-steps=3"]
    assert embed("fit", train_table, *options, "-o", tmp_path / "tuned") == 0
    assert embed("apply", new_table, "--model", tmp_path / "tuned", "-o", tmp_path) == 0
    runs, patient = (
        pd.read_table(tmp_path / "runs.tsv"),
        pd.read_table(new_table).diagnosis == "ASD",
    )
    np.testing.assert_allclose(runs.p_ASD + runs.p_control, 1, atol=1e-6)
    assert runs.p_ASD[patient].mean() > runs.p_ASD[~patient].mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit {train} --steps=-1", "--steps: got -1"),
        ("fit {train} --temperature=nan", "--temperature: got nan"),
        ("fit {train} --seed=-1", "--seed: got -1"),
        ("fit {train} --width=8", "--width: is not a setting of varconet"),
        ("fit {train} --method=hfmca --heads=5", "--width: got 64"),
        ("fit {train} --device=cuda:99", "sees no GPU"),
        ("fit {train} --model={model}", "Add --label"),
        ("fit {train} --model={model} --label=site --layers=2", "--layers: is already decided"),
        ("fit {new} --label=diagnosis", "has 6 people where 7 are needed"),
        ("apply {new} --model={train}", "not a metaclean model"),
        ("evaluate {train} --model={model}", "trained on everyone here"),
        ("evaluate {new} --model={model} --seconds=100", "100 s window is longer than run 1"),
        ("evaluate {new} --model={model} --seconds=6", "gives 4 time points"),
        ("tune {train} --trials=0", "--trials: got 0"),
        ("probe {train} --label=age", "no column is named 'age'"),
        ("probe {train} --label=diagnosis --site=scanner", "no column is named 'scanner'"),
        ("probe {train} --label=diagnosis --positive=yes", "Choose from ASD, control"),
        ("probe {train} --label=diagnosis --folds=9", "has 8 people where 9 are needed"),
        ("probe {train} --label=diagnosis --model={model}", "trained on everyone here"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(
    arguments, message, model, train_table, new_table, tmp_path, capsys
):
    paths = {"train": train_table, "new": new_table, "model": model}
    assert embed(*(word.format(**paths) for word in arguments.split()), "-o", tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["embed apply", "fingerprint"])
def test_commands_refuse_another_atlas(command, model, tmp_path, capsys):
    table = write_cohort(replace(make_cohort(3), regions=tuple("abcdefgh")), tmp_path)
    out = tmp_path / "out"
    assert main([*command.split(), str(table), "--model", str(model), "-o", str(out)]) == 1
    assert "Use the atlas that the model was trained on" in capsys.readouterr().err
    assert not out.exists()


def test_inputs_are_never_replaced(model, train_table):
    before = train_table.read_bytes(), model.read_bytes()
    assert embed("fit", train_table, "-o", train_table) == 1
    assert embed("fit", train_table, "--model", model, "--label=site", "-o", model) == 1
    assert embed("apply", train_table, "--model", model, "-o", train_table.parent) == 1
    assert (train_table.read_bytes(), model.read_bytes()) == before


def test_the_parser_needs_no_heavy_import():
    code = "import sys, metaclean.cli.embed; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
