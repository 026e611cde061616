"""What both encoders promise."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from metaclean import InputError
from metaclean.encoders.linear import cross_entropy
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.provenance import Provenance
from metaclean.encoders.varconet import VarCoNet
from metaclean.io.encoders.models import checkpoint_file, load_encoder, save_encoder
from metaclean.learning import loop
from tests.encoders.simulated import SMALL, make_cohort


@pytest.fixture
def cohort():
    return make_cohort(6)


def test_the_seed_decides_the_result(encoder, cohort):
    first, again, other = (
        clone(encoder).set_params(seed=seed).fit_transform(cohort) for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_features_depend_on_neither_other_runs_nor_units(encoder, cohort):
    expected = encoder.fit_transform(cohort)[3]
    rescaled = cohort.series[3] * np.geomspace(1e-6, 1e6, 8) + 1000
    found = encoder.transform(replace(cohort.select([3]), series=(rescaled,)))
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


def test_saving_and_pickling_keep_the_features(encoder, cohort, tmp_path):
    expected = encoder.fit_transform(cohort)
    save_encoder(encoder, tmp_path / "model")
    for copy in (load_encoder(tmp_path / "model"), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(copy.transform(cohort), expected)
        assert copy.get_params() == encoder.get_params()


def test_it_cross_validates_in_a_pipeline(encoder):
    cohort = make_cohort(12, n_runs=1)
    runs, labels = cohort.series, cohort.column("diagnosis")
    pipeline = make_pipeline(encoder.set_params(t_r=1.5), LogisticRegression())
    found = cross_val_predict(pipeline, runs, labels, cv=KFold(2), method="predict_proba")
    by_hand = LogisticRegression().fit(encoder.fit_transform(runs[:6]), labels[:6])
    np.testing.assert_allclose(found[6:], by_hand.predict_proba(encoder.transform(runs[6:])))


def test_groups_say_whose_each_array_is(encoder, cohort):
    from_arrays = clone(encoder).set_params(t_r=1.5)
    from_arrays.fit(cohort.series, groups=cohort.participant_ids)
    np.testing.assert_array_equal(from_arrays.transform(cohort), encoder.fit_transform(cohort))


def test_an_interrupted_fit_resumes_exactly(encoder, cohort, tmp_path, monkeypatch):
    def interrupt(step):
        if step == 4:
            raise KeyboardInterrupt

    def fit(runs, after_step):
        checkpoint = checkpoint_file(tmp_path / "saved", encoder, runs)
        return clone(encoder).fit(runs, checkpoint=checkpoint, after_step=after_step)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    encoder.set_params(steps=6, dropout=0.2)
    with pytest.raises(KeyboardInterrupt):
        fit(cohort, interrupt)
    for runs, expected_steps in ((cohort, [4, 5, 6]), (make_cohort(6, seed=1), [1, 2, 3, 4, 5, 6])):
        steps = []
        resumed = fit(runs, steps.append)
        assert steps == expected_steps
        np.testing.assert_array_equal(resumed.transform(runs), encoder.fit_transform(runs))


def test_fine_tuning_improves_a_copy_and_survives_saving(encoder, tmp_path):
    train, test = (make_cohort(n, 1, effect=2, seed=n) for n in (70, 60))
    frozen = encoder.fit(train.select(range(20))).transform(test)
    codes = np.array(test.column("diagnosis")) == "control"
    losses = []
    for rate in (1e-8, 1e-2):
        encoder.set_params(tuning_steps=30, tuning_rate=rate)
        tuned = encoder.fine_tune(train, train.column("diagnosis"))
        losses.append(cross_entropy(tuned.predict_proba(test), codes.astype(int)))
    assert losses[1] < losses[0]
    assert tuned.head_.classes == ["ASD", "control"]
    assert tuned.provenance_.has_seen(train).all()
    np.testing.assert_array_equal(encoder.transform(test), frozen)
    save_encoder(tuned, tmp_path / "model")
    loaded = load_encoder(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(test), tuned.predict_proba(test))


def test_regions_are_matched_by_name(encoder, cohort):
    expected = encoder.fit_transform(cohort)
    shuffled = cohort.select_regions([3, 1, 0, 2, 7, 6, 5, 4])
    shuffled = replace(shuffled, regions=tuple(name.upper() for name in shuffled.regions))
    np.testing.assert_allclose(encoder.transform(shuffled), expected, atol=1e-6)


def test_another_atlas_is_refused(encoder, cohort):
    encoder.fit(cohort)
    with pytest.raises(InputError, match="has 7 regions, but the model has 8"):
        encoder.transform(cohort.select_regions(range(7)))
    with pytest.raises(InputError, match="'Insula' where the model's atlas has 'area8'"):
        encoder.transform(replace(cohort, regions=(*cohort.regions[:7], "Insula")))


def test_another_unnamed_atlas_of_the_same_size_is_refused():
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(12, 60, 24)) @ rng.normal(size=(24, 24))
    encoder = VarCoNet(t_r=1.5, steps=0).fit(runs[:8])
    assert len(encoder.transform(runs[8:9])) == 1
    with pytest.raises(InputError, match="another atlas, or in another order"):
        encoder.transform(runs[8:, :, ::-1])


def test_real_unnamed_atlases_are_told_apart(shared_data):
    def runs(name):
        with np.load(shared_data / "connectome" / name / "timeseries.npz") as archive:
            return [archive[key][:, :116] for key in archive.files[:: len(archive.files) // 30]]

    abide = runs("abide")
    encoder = VarCoNet(t_r=2.0, steps=0).fit(abide[::2])
    assert all(len(encoder.align([run])) == 1 for run in abide[1::2])
    with pytest.raises(InputError, match="another atlas"):
        encoder.align(runs("hcp"))


def test_training_people_are_known_by_id_or_by_data(cohort):
    provenance, others = Provenance.of(cohort), make_cohort(3, seed=1)
    renamed = cohort.series[0][:, ::-1].astype(np.float32) * 2 + 5
    others = replace(
        others,
        participant_ids=("sub-P1", "sub-P1", "x", "x", "y", "y"),
        series=(*others.series[:3], renamed, *others.series[4:]),
    )
    assert provenance.has_seen(others).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([], "is empty"),
        (np.ones((50, 4)), "time x region arrays"),
        ([np.ones((50, 4)), np.ones((50, 5))], "differ in shape"),
        ([np.where(np.eye(50, 4), np.nan, 1)] * 2, "missing at some time points"),
        ([np.eye(50, 4)], "holds one person"),
        ([np.eye(4)] * 2, "gives 4 time points"),
    ],
)
def test_bad_arrays_are_explained(encoder, runs, message):
    with pytest.raises(InputError, match=message):
        encoder.set_params(t_r=1.5).fit(runs)


def test_an_unfitted_encoder_says_so(encoder, cohort):
    with pytest.raises(NotFittedError):
        encoder.transform(cohort)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_trains_resumes_and_agrees_with_the_cpu(method, tmp_path):
    cohort = make_cohort(16)
    settings = SMALL[method] | {"tuning_steps": 3}
    encoder = make_encoder(method, device="cuda", **settings)
    checkpoint = checkpoint_file(tmp_path / "saved", encoder, cohort)
    features = encoder.fit(cohort, checkpoint=checkpoint).transform(cohort)
    assert next(encoder.network_.parameters()).is_cuda
    resumed = clone(encoder).fit(cohort, checkpoint=checkpoint)
    np.testing.assert_allclose(resumed.transform(cohort), features, atol=1e-4)
    tuned = encoder.fine_tune(cohort, cohort.column("diagnosis"))
    save_encoder(tuned, tmp_path / "model")
    for device in ("cpu", "cuda"):
        loaded = load_encoder(tmp_path / "model", device)
        np.testing.assert_allclose(loaded.transform(cohort), tuned.transform(cohort), atol=1e-3)
        expected = tuned.predict_proba(cohort)
        np.testing.assert_allclose(loaded.predict_proba(cohort), expected, atol=1e-2)
