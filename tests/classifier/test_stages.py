import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from metaclean.classify.measures import N_MEASURES
from metaclean.classify.network import Batch, Network
from metaclean.core.options.training import StageSettings
from metaclean.io.checkpoint import CheckpointFile
from metaclean.learning import loop
from metaclean.training import stages
from metaclean.training.losses import alignment_loss, with_pseudo_labels
from metaclean.training.sampling import TrainingBatch
from metaclean.training.stages import Corpus, MetaLearner, meta_train, pretrain

from .conftest import CPU, TINY


def small_batch(targets):
    count = len(targets)
    inputs = Batch(
        torch.randn(count - 1, 4, 8, 8, 8).double(),
        torch.randn(count, 2, 64).double(),
        torch.randn(count, N_MEASURES).double(),
        torch.ones(count, dtype=torch.bool),
    )
    return TrainingBatch(
        inputs, torch.tensor(targets).double(), torch.zeros(count, dtype=torch.long)
    )


@pytest.fixture
def learner():
    torch.manual_seed(0)
    return MetaLearner(Network().double(), StageSettings(inner_rate=0.05), decoupled=True)


def meta_gradient(learner, support, query):
    weights = list(learner.network.extractor.parameters())
    return weights, torch.autograd.grad(learner.meta_loss(support, query), weights)


def test_meta_gradient_matches_finite_differences(learner):
    support, query = small_batch([1, 0, 1, 0]), small_batch([0, 1, 1, 0])
    weights, slopes = meta_gradient(learner, support, query)
    direction, step = [torch.randn_like(w) for w in weights], 1e-9

    def moved(amount):
        for w, d in zip(weights, direction, strict=True):
            w.data += amount * d
        return learner.meta_loss(support, query).item()

    def along(gradient):
        return sum((g * d).sum() for g, d in zip(gradient, direction, strict=True)).item()

    expected = (moved(step) - moved(-2 * step)) / (2 * step)
    assert along(slopes) == pytest.approx(expected, rel=1e-4)

    # A first-order shortcut would not pass.
    adapted = {name: w.detach() for name, w in learner.network.extractor.named_parameters()}
    for _ in range(learner.settings.inner_steps):
        inner = torch.func.grad(learner.task_loss)(adapted, support)
        adapted = {name: w - 0.05 * inner[name] for name, w in adapted.items()}
    first_order = torch.func.grad(learner.task_loss)(adapted, query).values()
    assert along(first_order) != pytest.approx(expected, rel=1e-2)


def test_the_unlabelled_target_shapes_the_meta_gradient(learner):
    learner.network.heads.data[..., -1] = 4  # confident enough for pseudo-labels
    support, query = small_batch([1, 0, -1, -1]), small_batch([0, 1, 1, 0])
    _, before = meta_gradient(learner, support, query)
    support.inputs.series[2:] = torch.randn(2, 2, 64)
    _, after = meta_gradient(learner, support, query)
    assert max((a - b).abs().max() for a, b in zip(before, after, strict=True)) > 1e-6


def test_pseudo_labels_go_only_to_confident_unlabelled_components():
    logits, targets = torch.tensor([5.0, -5, 1, 5]), torch.tensor([-1.0, -1, -1, 0])
    assert with_pseudo_labels(logits, targets).tolist() == [1, 0, -1, 0]


def test_alignment_loss_equals_its_definition():
    torch.manual_seed(0)
    embeddings, targets = torch.randn(7, 5), [1, 0, 1, -1, 0, 1, -1]
    unit = [row / row.norm() for row, y in zip(embeddings, targets, strict=True) if y >= 0]
    classes, terms = [y for y in targets if y >= 0], []
    for i, anchor in enumerate(unit):
        likeness = {j: math.exp(anchor @ other / 0.1) for j, other in enumerate(unit) if j != i}
        same = [j for j in likeness if classes[j] == classes[i]]
        terms.append(-np.mean([math.log(likeness[j] / sum(likeness.values())) for j in same]))
    assert alignment_loss(embeddings, torch.tensor(targets)) == pytest.approx(np.mean(terms), 1e-5)


def changed(before, after):
    return {
        name
        for name, value in after.state_dict().items()
        if not value.equal(before.state_dict()[name])
    }


def test_stage_c_moves_only_classifiers_and_stage_b_only_the_extractor(cached):
    corpus = Corpus(cached, "a", CPU)
    start = Network(len(corpus.head_names))
    only_c, only_b = copy.deepcopy(start), copy.deepcopy(start)
    meta_train(only_c, corpus, replace(TINY, meta_rate=0, batch_maps=6), 0, None)
    assert changed(start, only_c) == {"heads"}
    assert not only_c.heads[1].equal(only_c.heads[3])
    meta_train(only_b, corpus, replace(TINY, head_rate=0), 0, None)
    moved = changed(start, only_b)
    assert "extractor.wavelets.log_hz" in moved
    assert not [name for name in moved if name == "heads" or "running" in name]


def test_a_resumed_run_equals_an_unbroken_one(cached, tmp_path, monkeypatch):
    corpus, settings = Corpus(cached, None, CPU), replace(TINY, steps=4)
    start = Network(len(corpus.head_names))
    unbroken, resumed = copy.deepcopy(start), copy.deepcopy(start)
    pretrain(unbroken, corpus, settings, 3, None)

    def interrupted(optimizer, peak, step, n_steps):
        if step == 2:
            raise KeyboardInterrupt
        loop.set_cosine_rate(optimizer, peak, step, n_steps)

    checkpoint = CheckpointFile(tmp_path / "checkpoint", {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(stages, "set_cosine_rate", interrupted)
        pretrain(start, corpus, settings, 3, checkpoint)
    assert checkpoint.path.exists()
    pretrain(resumed, corpus, settings, 3, checkpoint)
    assert not changed(unbroken, resumed)


def test_a_missing_input_has_no_say():
    network, batch = Network().eval().double(), small_batch([1, 0, 1]).inputs
    batch.has_series[0] = False
    before = network.extractor(batch)
    batch.series[0], batch.measures[0], batch.measures[2, -1] = 5, 5, 5
    assert network.extractor(batch).equal(before)
    assert not before[0, 1:].any() and not before[2, 0].any()
