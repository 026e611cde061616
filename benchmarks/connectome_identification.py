"""Identification of HCP's 100 people, run 1 against run 3, by each method.

The default's shrinkage was chosen on runs 2 and 4 of the first 50 people, so the last column,
which scores the other 50 against all 100 candidates, shares neither runs nor people with that.
"""

import numpy as np
from connectome_data import HCP_TR, hcp_runs, parser

from metaclean.connectome.identification import hits, identify
from metaclean.connectome.matching import Features, Method

METHODS = (
    Method("tangent"),
    Method("tangent", "ridge"),
    Method("tangent", shrinkage="ledoit-wolf"),
    Method("partial"),
    Method("pearson", "geodesic"),
    Method("pearson", "ridge"),
    Method("pearson"),
)
WINDOW = round(120 / HCP_TR)


def score(method: Method, runs: np.ndarray) -> tuple[np.ndarray, float]:
    """Each person's share of hits over both directions, and Idiff."""
    features = Features([method.edges([*runs[:, 0], *runs[:, 1]])])
    matcher, (first, second) = (
        features.matcher(method.match),
        np.arange(2 * len(runs)).reshape(2, -1),
    )
    found = [
        hits(matcher.scores(a[:, None].tolist(), b).T)
        for a, b in ((first, second), (second, first))
    ]
    idiff = identify(features.correlation.scores(first[:, None].tolist(), second)).idiff
    return np.mean(found, axis=0), idiff


if __name__ == "__main__":
    pair = hcp_runs(parser(__doc__).parse_args().data)[:, [0, 2]]
    starts = range(0, pair.shape[2] - WINDOW + 1, WINDOW)
    print("method\twhole runs\tIdiff\t2 minutes\tworst window\tlast 50 people")
    for method in METHODS:
        whole, idiff = score(method, pair)
        short = np.array([score(method, pair[:, :, at : at + WINDOW])[0] for at in starts])
        rates = f"{short.mean():.3f}\t{short.mean(axis=1).min():.3f}\t{short[:, 50:].mean():.3f}"
        name = f"{method.kind} {method.shrinkage} {method.match}"
        print(f"{name}\t{whole.mean():.3f}\t{idiff:.1f}\t{rates}", flush=True)
