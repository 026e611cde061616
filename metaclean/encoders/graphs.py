"""Connectivity graphs, and HFMCA's four augmentations of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metaclean.connectome.estimators import flat_regions, pearson, standardize

DROP_RATE = 0.1
WALK_LENGTH = 10
NODES_PER_WALK = 3  # with many more walks, every node is visited and nothing changes
_MAX_CORRELATION = 0.9999  # Fisher's z of 1 is infinite


@dataclass(frozen=True)
class Graph:
    features: np.ndarray  # nodes x nodes: each node's row of Fisher z values
    adjacency: np.ndarray  # nodes x nodes, boolean and symmetric
    walks: np.ndarray  # nodes x steps: the chance that a random walk is back at its start
    present: np.ndarray  # false for the nodes that an augmentation has removed


def framewise_pearson(series: np.ndarray) -> np.ndarray:
    """Pearson's matrix after each frame is standardised across the regions that have signal.

    That removes the global signal, and stops a few large frames from deciding the result.
    """
    live = ~flat_regions(series)
    frames = np.zeros(series.shape)
    if live.any():
        # Regions are standardised before frames are, so that their units do not matter.
        frames[:, live] = standardize(standardize(series[:, live]).T).T
    return pearson(frames)


def connectivity_graph(series: np.ndarray, walk_steps: int) -> Graph:
    """The graph of the strongest tenth of a run's correlations, by signed value."""
    live = ~flat_regions(series)
    z = np.arctanh(framewise_pearson(series).clip(-_MAX_CORRELATION, _MAX_CORRELATION))
    np.fill_diagonal(z, 0)
    possible = np.flatnonzero(np.triu(np.outer(live, live), 1))
    upper = np.zeros(z.shape, dtype=bool)
    upper.flat[possible[np.argsort(-z.flat[possible])[: z.size // 20]]] = True
    adjacency = upper | upper.T
    walks = return_probabilities(adjacency, walk_steps)
    return Graph(z.astype(np.float32), adjacency, walks, np.ones(len(live), bool))


def return_probabilities(adjacency: np.ndarray, n_steps: int) -> np.ndarray:
    """The diagonals of ``(D^-1 A)^k`` for k = 1..n_steps, from one eigendecomposition."""
    scale = adjacency.sum(axis=1).clip(1) ** -0.5
    values, vectors = np.linalg.eigh(adjacency * np.outer(scale, scale))
    return (vectors**2 @ np.vander(values, n_steps + 1, increasing=True)[:, 1:]).astype(np.float32)


def _among(graph: Graph, nodes: np.ndarray) -> Graph:
    return replace(graph, adjacency=graph.adjacency & nodes & nodes[:, None], present=nodes)


def sample_walks(graph: Graph, rng: np.random.Generator) -> Graph:
    """Keep the nodes that random walks visit."""
    degrees = graph.adjacency.sum(axis=1)
    firsts, neighbours = np.cumsum(degrees) - degrees, np.nonzero(graph.adjacency)[1]
    visited = np.zeros(len(degrees), dtype=bool)
    walkers = rng.integers(len(degrees), size=-(-len(degrees) // NODES_PER_WALK))
    visited[walkers] = True
    walkers = walkers[degrees[walkers] > 0]
    for _ in range(WALK_LENGTH):
        walkers = neighbours[firsts[walkers] + rng.integers(degrees[walkers])]
        visited[walkers] = True
    return _among(graph, visited)


def drop_nodes(graph: Graph, rng: np.random.Generator) -> Graph:
    kept = rng.random(len(graph.adjacency)) >= DROP_RATE
    kept[rng.integers(len(kept))] = True  # an empty graph has no mean
    return _among(graph, kept)


def mask_features(graph: Graph, rng: np.random.Generator) -> Graph:
    """Zero the same features at every node."""
    return replace(graph, features=graph.features * (rng.random(len(graph.features)) >= DROP_RATE))


def remove_edges(graph: Graph, rng: np.random.Generator) -> Graph:
    kept = np.triu(graph.adjacency & (rng.random(graph.adjacency.shape) >= DROP_RATE))
    return replace(graph, adjacency=kept | kept.T)


AUGMENTATIONS: tuple[Callable[[Graph, np.random.Generator], Graph], ...] = (
    sample_walks,
    drop_nodes,
    mask_features,
    remove_edges,
)


def augment(graph: Graph, rng: np.random.Generator) -> Graph:
    """One augmentation, drawn at random. The walk encoding stays that of the whole graph."""
    return AUGMENTATIONS[rng.integers(len(AUGMENTATIONS))](graph, rng)
