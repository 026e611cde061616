import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from metaclean.classify.measures import N_MEASURES
from metaclean.classify.network import WIDTH, Batch, Network, branch_logits, joint_logit
from metaclean.core.options.training import StageSettings
from metaclean.io.checkpoint import CheckpointFile
from metaclean.learning import loop
from metaclean.training import stages
from metaclean.training.episodes import Components, split_labels
from metaclean.training.inner_loop import adapted_head
from metaclean.training.losses import alignment_loss, costly_errors, with_pseudo_labels
from metaclean.training.metrics import SIGNAL_COST
from metaclean.training.stages import Corpus, MetaLearner, meta_train, pretrain

from .conftest import CPU, TINY


def small_batch(count):
    return Batch(
        torch.randn(count - 1, 4, 8, 8, 8).double(),
        torch.randn(count, 2, 64).double(),
        torch.randn(count, N_MEASURES).double(),
        torch.ones(count, dtype=torch.bool),
    )


def domain(targets):
    count, labels = len(targets), torch.tensor(targets).double()
    pooled = torch.randn(count, 4, 2 * WIDTH).double()
    return Components(pooled, torch.ones(count, 4).double(), labels, torch.zeros(count).long())


@pytest.fixture
def learner():
    torch.manual_seed(0)
    network = Network().double()
    network.inner_steps.fill_(3)
    network.log_rates.data.normal_(1.5, 0.3)
    return MetaLearner(network, StageSettings())


def test_meta_gradient_matches_finite_differences(learner):
    components, network = domain([1, 0, 1, 0] * 4), learner.network
    episode = (components, *split_labels(components.targets, np.random.default_rng(0)))
    weights = [w for layer in network.extractor.summaries for w in layer.parameters()]
    weights += [network.log_rates]
    slopes = torch.autograd.grad(learner.meta_loss(*episode), weights)
    assert all(slope.abs().max() > 0 for slope in slopes)  # the rates' is purely of second order
    direction, step = [torch.randn_like(w) for w in weights], 1e-7

    def moved(amount):
        for w, d in zip(weights, direction, strict=True):
            w.data += amount * d
        return learner.meta_loss(*episode).item()

    expected = (moved(step) - moved(-2 * step)) / (2 * step)
    along = sum((g * d).sum() for g, d in zip(slopes, direction, strict=True)).item()
    assert along == pytest.approx(expected, rel=1e-4)


def test_the_inner_loop_descends_to_the_logistic_regression_of_its_labels(learner):
    rng, network = np.random.default_rng(0), learner.network
    values = rng.normal(2, 1, (200, 3))
    targets = (values @ [1, -1, 0.5] + rng.normal(-1, 1.5, 200) > 0).astype(float)
    targets[150:] = -1
    features = torch.zeros(200, 4, WIDTH).double()
    features[:, 0, :3], present = torch.tensor(values), torch.ones(200, 4).double()
    network.inner_steps.fill_(1500)
    head = adapted_head(network, network.heads[0], features, present, torch.tensor(targets))
    reference = LogisticRegression(C=1e9, tol=1e-10).fit(values[:150], targets[:150])
    logits = joint_logit(branch_logits(features, head), present).detach()
    np.testing.assert_allclose(logits, reference.decision_function(values), atol=1e-3)


def test_support_and_query_share_no_label():
    targets = torch.tensor([1.0, 0, -1] * 20)
    support, query = split_labels(targets, np.random.default_rng(0))
    assert torch.maximum(support, query).equal(targets)
    assert (support >= 0).sum() >= 4 and not ((support >= 0) & (query >= 0)).any()


def test_the_unlabelled_target_shapes_the_paired_loss(learner):
    learner.network.heads.data[..., -1] = 4  # confident enough for pseudo-labels
    pair = domain([1, 0, 1, 0, -1, -1])
    before = learner.paired_loss(pair).item()
    pair.pooled[4:] = torch.randn(2, 4, 2 * WIDTH)
    assert learner.paired_loss(pair).item() != pytest.approx(before)


def test_losing_a_network_costs_more_than_keeping_an_artefact():
    lost, kept = costly_errors(torch.tensor([-3.0, 3.0]), torch.tensor([1.0, 0.0]))
    assert lost / kept == pytest.approx(SIGNAL_COST) and SIGNAL_COST > 1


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


def test_stage_b_learns_the_inner_loop_and_stage_c_each_datasets_classifier(cached):
    corpus = Corpus(cached, "a", CPU)
    start = Network(len(corpus.head_names))
    only_b, both = copy.deepcopy(start), copy.deepcopy(start)
    meta_train(only_b, corpus, TINY, 0, None, decoupled=False)
    moved = {name for name in changed(start, only_b) if ".summary." not in name}
    assert moved == {"log_rates", "inner_steps"} != changed(start, only_b)
    assert only_b.log_rates.std() > 0 and (only_b.heads == only_b.heads[0]).all()
    meta_train(both, corpus, TINY, 0, None)
    assert both.heads[0].equal(only_b.heads[0]) and not both.heads[1].equal(both.heads[3])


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
    network, batch = Network().eval().double(), small_batch(3)
    batch.has_series[0] = False
    before = network.extractor(batch)
    batch.series[0], batch.measures[0], batch.measures[2, -1] = 5, 5, 5
    assert network.extractor(batch).equal(before)
    assert not before[0, 1:].any() and not before[2, 0].any()
