import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

import metaclean
from metaclean.classify import SHIPPED_MODEL
from metaclean.classify.inputs import network_inputs
from metaclean.classify.predict import predict
from metaclean.cli import main
from metaclean.io.classifier import load_model
from metaclean.io.model_file import write_model
from metaclean.training import fitting
from metaclean.training.inner_loop import adapted_head

from .conftest import TINY, TINY_FLAGS, write_folder


def command(*words):
    return main([str(word) for word in words])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_trained_model_labels_with_each_datasets_classifier(site, tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    model, manifests = tmp_path / "model.safetensors", [site / "maps.toml", site / "courses.toml"]
    flags = ["--target", "b", "--device", device, *TINY_FLAGS]
    assert command("train", *manifests, "-o", model, *flags) == 0
    assert load_model(model).head_names == ["shared", "a", "b", "courses"]
    found = {
        head: metaclean.label(site / "b/sub-3.ica", tmp_path / str(head), model=model, head=head)
        for head in (None, "a", "b")
    }
    assert (found[None].labels.p_signal == found["b"].labels.p_signal).all()
    assert (found["a"].labels.p_signal != found["b"].labels.p_signal).any()


def test_training_is_seeded_and_finished_networks_are_reused(site, tmp_path, monkeypatch):
    def checksum(name, seed):
        out = metaclean.train(site / "courses.toml", tmp_path / name, seed=seed, **TINY.keywords())
        return load_model(out).checksum

    first = checksum("first", 1)
    assert checksum("second", 1) == first != checksum("third", 2)
    monkeypatch.setattr(fitting, "pretrain", None)
    assert checksum("first", 1) == first


def test_the_flags_of_train_are_its_keywords(site, tmp_path):
    manifest = site / "courses.toml"
    assert command("train", manifest, "-o", tmp_path / "flags", "--steps=3", "--stages=A") == 0
    model = load_model(metaclean.train(manifest, tmp_path / "keywords", steps=3, stages="A"))
    assert model.details["settings"]["steps"] == 3
    assert model.checksum == load_model(tmp_path / "flags").checksum


@pytest.mark.parametrize("wrong", [{"head_steps": 0}, {"steps": 2.5}, {"stages": "B"}, {"jobs": 0}])
def test_a_wrong_training_option_is_refused_before_any_work(site, tmp_path, wrong):
    with pytest.raises(metaclean.InputError, match="got"):
        metaclean.train(site / "courses.toml", tmp_path / "model", **wrong)
    assert not list(tmp_path.iterdir())


def test_other_cycles_reuse_the_pretraining(site, tmp_path, monkeypatch):
    def heads(settings):
        out = metaclean.train(site / "courses.toml", tmp_path / "model", **settings.keywords())
        return load_model(out).members[0].heads

    first = heads(TINY)
    monkeypatch.setattr(fitting, "pretrain", None)
    assert not heads(replace(TINY, cycles=2)).equal(first)


def test_calibration_and_leaving_sources_out_share_their_networks(site, tmp_path, monkeypatch):
    options = {**TINY.keywords(), "work_dir": tmp_path / "work"}
    out = metaclean.train(
        site / "maps.toml", tmp_path / "model", calibrate_on=["a", "b"], **options
    )
    assert load_model(out).temperature != 1
    monkeypatch.setattr(fitting, "pretrain", None)
    tables = metaclean.evaluate(
        site / "maps.toml", tmp_path / "scores", protocol="sources", **options
    )
    assert tables["summary"].set_index("dataset").n.to_dict() == {"a": 28, "b": 14, "all": 42}


def test_the_ablation_compares_four_settings_on_the_same_components(site, tmp_path):
    flags = ["--protocol", "ablation", "--fractions", "0.5", "--test-subjects", "sub-1", "sub-3"]
    assert command("evaluate", site / "courses.toml", "-o", tmp_path, *flags, *TINY_FLAGS) == 0
    assert pd.read_table(tmp_path / "ablation.tsv").setting.tolist() == [
        "target only",
        "A",
        "A+B",
        "A+B+C",
    ]
    assert set(pd.read_table(tmp_path / "predictions.tsv").subject) == {"sub-1", "sub-3"}

    metaclean.evaluate(site / "courses.toml", tmp_path)
    assert not (tmp_path / "ablation.tsv").exists()
    (tmp_path / "ablation.tsv").write_text("mine")
    metaclean.evaluate(site / "courses.toml", tmp_path)
    assert (tmp_path / "ablation.tsv").read_text() == "mine"


def test_adapting_learns_a_sites_own_criteria(simulated, tmp_path):
    """This site calls networks noise and artefacts signal, which no shipped classifier does."""
    folders = [
        write_folder(tmp_path / f"{index}.ica", found, np.where(targets == 1, 0, 1))
        for index, (found, targets) in enumerate(simulated)
    ]
    model = tmp_path / "site.safetensors"
    result = metaclean.adapt(folders[:2], model)
    assert result.after["acc"] > result.before["acc"] + 0.4
    tables = metaclean.evaluate(folders, tmp_path / "scores", model=model)
    summary = tables["summary"].set_index("setting")
    assert summary.n.to_dict() == {"held out": 14, "trained on": 28}
    assert summary.acc["held out"] > 0.8

    inputs = network_inputs(simulated[2][0])
    kept = predict(load_model(model), inputs, "shared").p_signal
    np.testing.assert_allclose(kept, predict(load_model(), inputs).p_signal, atol=1e-6)


def test_adapting_to_one_run_reports_and_uses_unlabelled_runs(site, tmp_path, capsys):
    assert command("adapt", site / "a/sub-1.ica", "-o", tmp_path / "alone") == 0
    assert "14 components that were not fitted (5-fold" in capsys.readouterr().out
    metaclean.adapt(site / "a/sub-1.ica", tmp_path / "helped", unlabelled=[site / "a/sub-2.ica"])
    alone, helped = (
        load_model(tmp_path / name).members[0].heads[-1] for name in ("alone", "helped")
    )
    assert not alone.equal(helped)


def test_adapt_refuses_what_it_cannot_learn_from(site, tmp_path):
    folder, out = shutil.copytree(site / "a/sub-1.ica", tmp_path / "run.ica"), tmp_path / "model"
    with pytest.raises(metaclean.InputError, match="given twice"):
        metaclean.adapt([folder, site / "a/sub-1.ica"], out)
    with pytest.raises(metaclean.InputError, match="not a metaclean model"):
        metaclean.adapt(folder, folder / "hand_labels_noise.txt")
    (folder / "hand_labels_noise.txt").write_text("[]")
    with pytest.raises(metaclean.InputError, match="14 signal and 0 noise"):
        metaclean.adapt(folder, out)
    (folder / "hand_labels_noise.txt").unlink()
    metaclean.label(folder)  # the model's own predictions are nothing to learn from
    with pytest.raises(metaclean.InputError, match="holds no labels"):
        metaclean.adapt(folder, out)
    assert not out.exists()


def test_a_few_labels_take_the_inner_loops_steps_and_unknown_ones_do_not_count(simulated, tmp_path):
    found, targets = simulated[0]
    given = np.where(np.arange(len(targets)) < 10, 1 - targets, -1)
    folder = write_folder(tmp_path / "run.ica", found)
    words = np.array(["noise", "signal", "unknown"])[given]
    table = pd.DataFrame({"component": np.arange(len(words)) + 1, "label": words})
    table.to_csv(folder / "labels.tsv", sep="\t", index=False)
    assert metaclean.adapt(folder, tmp_path / "model").n_components == 10

    start = load_model()
    features = torch.tensor(predict(start, network_inputs(found)).features[:, 0])
    network = start.members[0]
    say = network.say(torch.ones(4))
    expected = adapted_head(network, network.heads[0], features, say, torch.tensor(given))
    written = load_model(tmp_path / "model").members[0].heads[-1]
    np.testing.assert_allclose(written.detach(), expected.detach(), atol=1e-3)
    assert not expected.allclose(network.heads[0], atol=0.1)


def test_a_model_that_measures_worse_is_not_written(simulated, tmp_path):
    """The second run's labels contradict the first's, so each misleads about the other."""
    (first, right), (second, wrong) = simulated[:2]
    folders = [
        write_folder(tmp_path / "right.ica", first, right),
        write_folder(tmp_path / "wrong.ica", second, 1 - wrong),
    ]
    with pytest.raises(metaclean.InputError, match="would lower the accuracy"):
        metaclean.adapt(folders, tmp_path / "model")
    (folders[1] / "hand_labels_noise.txt").write_text("[]")
    with pytest.raises(metaclean.InputError, match=r"wrong.ica.hand_labels_noise.txt.*0 noise"):
        metaclean.adapt(folders, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_calibration_follows_the_recipe_that_it_calibrates(site, tmp_path, monkeypatch):
    recipes, fit = [], fitting.Trainer._fit
    monkeypatch.setattr(fitting.Trainer, "_fit", lambda t, r: recipes.append(r) or fit(t, r))
    options = {"stages": "A", "target": "a", "calibrate_on": ["a", "b"], **TINY.keywords()}
    metaclean.train(site / "maps.toml", tmp_path / "model", **options)
    assert [(r.stages, r.target) for r in recipes] == [("A", "a"), ("A", None), ("A", "a")]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path, good: path.write_bytes(good[: len(good) // 2]), "damaged"),
        (
            lambda path, good: path.write_bytes(good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]),
            "checksum",
        ),
        (
            lambda path, good: path.write_bytes(pickle.dumps({"weights": 1})),
            "not a metaclean model",
        ),
        (lambda path, good: save_file({"w": np.ones(3)}, path), "not a metaclean model"),
        (
            lambda path, good: save_file({}, path, {"metaclean": json.dumps({"version": 9})}),
            "Upgrade",
        ),
        (lambda path, good: write_model(path, "classifier", {}, {"architecture": 9}), "design"),
    ],
)
def test_a_corrupt_or_foreign_model_is_refused(site, tmp_path, capsys, damage, cause):
    damage(tmp_path / "model", SHIPPED_MODEL.read_bytes())
    flags = ["--model", tmp_path / "model", "-o", tmp_path / "out"]
    assert command("label", site / "a/sub-1.ica", *flags) == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
