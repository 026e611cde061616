"""HFMCA's networks: a GPS graph transformer, and the two heads used only in pretraining."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import DenseGINConv, GPSConv

from metaclean.core.options.encoders import HFMCASettings
from metaclean.encoders.graphs import Graph, augment
from metaclean.encoders.losses import hfmca_loss


class DenseGIN(DenseGINConv):
    """GIN for GPSConv's flat list of nodes. At a tenth of all edges, a dense product is fastest."""

    def forward(self, nodes: Tensor, adjacency: Tensor, present: Tensor) -> Tensor:
        return super().forward(_in_place(nodes, present), adjacency)[present]


def _in_place(nodes: Tensor, present: Tensor) -> Tensor:
    """A flat list of nodes as graphs x regions x values, with zeros for the absent."""
    return nodes.new_zeros(*present.shape, nodes.shape[1]).index_put((present,), nodes)


class GraphTransformer(nn.Module):
    def __init__(self, n_regions: int, settings: HFMCASettings) -> None:
        super().__init__()
        width = settings.width
        self.keeps_nodes = settings.readout == "nodes"
        self.n_features = width * n_regions if self.keeps_nodes else width
        self.features = nn.Linear(n_regions, width - settings.position_width)
        self.positions = nn.Sequential(
            nn.BatchNorm1d(settings.walk_steps),
            nn.Linear(settings.walk_steps, settings.position_width),
        )
        self.layers = nn.ModuleList(
            GPSConv(
                width,
                DenseGIN(
                    nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
                ),
                settings.heads,
                attn_kwargs={"dropout": settings.dropout},
            )
            for _ in range(settings.layers)
        )

    def forward(self, graphs: Sequence[Graph]) -> Tensor:
        """Graphs x ``n_features``."""
        device = self.features.weight.device
        features, adjacency, walks, present = (
            torch.as_tensor(np.stack([getattr(graph, name) for graph in graphs]), device=device)
            for name in ("features", "adjacency", "walks", "present")
        )
        nodes = torch.cat([self.features(features)[present], self.positions(walks[present])], 1)
        adjacency, owners = adjacency.float(), present.nonzero()[:, 0]
        for layer in self.layers:
            nodes = layer(nodes, adjacency, owners, present=present)
        nodes = _in_place(nodes, present)
        return nodes.flatten(1) if self.keeps_nodes else nodes.sum(1) / present.sum(1, keepdim=True)


class Pretraining(nn.Module):
    """The low head sees one view of a graph, and the high head all of its views."""

    def __init__(self, backbone: GraphTransformer, settings: HFMCASettings) -> None:
        super().__init__()
        width, size = backbone.n_features, settings.projection
        self.backbone = backbone
        self.low = nn.Sequential(
            *(nn.Linear(width, size), nn.BatchNorm1d(size), nn.ReLU()),
            *(nn.Linear(size, size), nn.BatchNorm1d(size), nn.ReLU()),
            *(nn.Linear(size, size), nn.BatchNorm1d(size)),
        )
        self.each_view = nn.Sequential(nn.Linear(width, size), nn.ReLU(), nn.BatchNorm1d(size))
        self.high = nn.Sequential(
            *(nn.Linear(settings.views * size, size), nn.ReLU(), nn.BatchNorm1d(size)),
            *(nn.Linear(size, size), nn.Sigmoid()),
        )
        self.n_views = settings.views

    def forward(self, people: list[list[list[Graph]]], rng: np.random.Generator) -> Tensor:
        """``people`` holds each person's runs, and a run the graphs of its parts."""
        graphs = []
        for runs in people:
            parts = runs[rng.integers(len(runs))]
            order = np.resize(rng.permutation(len(parts)), self.n_views)
            graphs += [augment(parts[part], rng) for part in order]
        views = self.backbone(graphs)
        low = self.low(views).unflatten(0, (len(people), self.n_views))
        high = self.high(self.each_view(views).reshape(len(people), -1))
        return hfmca_loss(low.transpose(0, 1), high)
