import numpy as np
import pytest
import torch
from scipy.stats import zscore
from torch_geometric.data import Data
from torch_geometric.nn import GINConv, global_mean_pool
from torch_geometric.transforms import AddRandomWalkPE

from metaclean import InputError
from metaclean.connectome.estimators import edges
from metaclean.encoders import graphs, hfmca
from metaclean.encoders.evaluation import Variation
from metaclean.encoders.hfmca import HFMCA
from metaclean.encoders.hfmca_network import Pretraining
from metaclean.encoders.methods import make_encoder
from tests.encoders.simulated import SMALL, make_cohort


@pytest.fixture(scope="module")
def series():
    return make_cohort(2, n_regions=40).series[0]


@pytest.fixture(scope="module")
def graph(series):
    return graphs.connectivity_graph(series, 6)


def test_graph_holds_fisher_z_and_the_largest_signed_tenth(series, graph):
    correlation = np.corrcoef(zscore(zscore(series, axis=0), axis=1).T)
    np.fill_diagonal(correlation, 0)
    np.testing.assert_allclose(graph.features, np.arctanh(correlation), atol=1e-6)
    largest = np.sort(correlation, axis=None)[-(40**2 // 10)]
    np.testing.assert_array_equal(graph.adjacency, correlation >= largest - 1e-12)


def test_flat_and_duplicate_regions_give_a_finite_graph(series):
    damaged = series.copy()
    damaged[:, 0], damaged[:, 1] = 7, damaged[:, 2]
    graph = graphs.connectivity_graph(damaged, 4)
    assert np.isfinite(graph.features).all()
    assert not (graph.features[0].any() or graph.adjacency[0].any() or graph.walks[0].any())


def test_walk_encoding_equals_torch_geometrics(graph):
    data = Data(edge_index=torch.tensor(graph.adjacency).nonzero().T, num_nodes=40)
    np.testing.assert_allclose(graph.walks, AddRandomWalkPE(6)(data).random_walk_pe, atol=1e-6)


@pytest.mark.parametrize(
    ("augmentation", "kept", "limits"),
    [
        (graphs.sample_walks, lambda new, _: new.present.mean(), (0.6, 0.97)),
        (graphs.drop_nodes, lambda new, _: new.present.mean(), (0.87, 0.93)),
        (graphs.mask_features, lambda new, _: new.features.any(axis=0).mean(), (0.87, 0.93)),
        (graphs.remove_edges, lambda new, old: new.adjacency[old.adjacency].mean(), (0.87, 0.93)),
    ],
)
def test_each_augmentation_removes_its_share(graph, augmentation, kept, limits):
    rng = np.random.default_rng(0)
    views = [augmentation(graph, rng) for _ in range(50)]
    assert limits[0] < np.mean([kept(view, graph) for view in views]) < limits[1]
    for view in views:
        assert (view.adjacency == view.adjacency.T).all()
        assert not (view.adjacency & ~graph.adjacency).any()
        assert not view.adjacency[~view.present].any()
    assert graph.present.all()


def test_network_equals_sparse_gps_layers_on_the_nodes_that_remain(graph):
    network = HFMCA(**SMALL["hfmca"] | {"walk_steps": 6, "layers": 2}).build_network(40).eval()
    view = graphs.drop_nodes(graph, np.random.default_rng(0))
    assert not view.present.all()
    with torch.no_grad():
        found = network([graph, view])[1]
        features, walks = (torch.tensor(one[view.present]) for one in (view.features, view.walks))
        links = torch.tensor(view.adjacency[np.ix_(view.present, view.present)]).nonzero().T
        nodes = torch.cat([network.features(features), network.positions(walks)], 1)
        for layer in network.layers:
            weights = {name: one.clone() for name, one in layer.conv.state_dict().items()}
            layer.conv = GINConv(layer.conv.nn)  # which resets them
            layer.conv.load_state_dict(weights)
            nodes = layer(nodes, links)
    np.testing.assert_allclose(found, global_mean_pool(nodes, None)[0], atol=1e-5)


def test_paper_preset_has_the_papers_sizes():
    encoder = make_encoder("hfmca", "paper")
    with torch.device("meta"):
        whole = Pretraining(encoder.build_network(116), encoder)
    assert whole.backbone.features.weight.shape == (480, 116)
    assert whole.backbone.positions[1].weight.shape == (32, 60)
    assert [(gps.attn.num_heads, gps.attn.dropout) for gps in whole.backbone.layers] == [
        (4, 0.5)
    ] * 4
    assert whole.low[0].weight.shape == (2048, 512)
    assert whole.high[0].weight.shape == (2048, 9 * 2048)


@pytest.mark.parametrize(("readout", "n_features"), [("mean", 8), ("nodes", 64)])
def test_readouts(readout, n_features):
    features = HFMCA(**SMALL["hfmca"], readout=readout).fit_transform(make_cohort(4))
    assert features.shape == (8, n_features)


def test_pretraining_makes_views_of_new_people_agree():
    new = [graphs.connectivity_graph(run, 4) for run in make_cohort(100, 1, 16, seed=1).series]

    def agreement(steps):
        settings = {"steps": steps, "width": 16, "learning_rate": 1e-2}
        network = HFMCA(**SMALL["hfmca"] | settings).fit(make_cohort(48, 1, 16, 200)).network_
        rng = np.random.default_rng(0)
        with torch.no_grad():
            views = [network.eval()([graphs.augment(one, rng) for one in new]) for _ in range(2)]
        return Variation.of(*(view.numpy() for view in views)).icc.mean()

    assert agreement(60) > agreement(0) + 0.05


def test_framewise_pearson_ignores_a_global_signal(series):
    shared = np.random.default_rng(0).normal(size=(len(series), 1))
    plain, mixed = (edges(graphs.framewise_pearson(zscore(series) + k * shared)) for k in (0, 1))
    assert np.corrcoef(plain, mixed)[0, 1] > 0.9
    assert abs(mixed.mean()) < 0.05


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(hfmca, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"metaclean-fmri\[graph\]"):
        HFMCA().fit(make_cohort(4))
