"""Autism against controls in ABIDE, with every encoder trained anew inside each split.

The last two columns pool the predictions for the half of the people that chose no setting.
"""

import numpy as np
from connectome_data import parser, timed
from encoders_data import in_development_half, load_cohort, print_row

from metaclean.core.options.encoders import CONTROLS, METHODS, SCHEMES
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.probe import METRICS, probe, score
from metaclean.encoders.splits import make_splits

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    options.add_argument("--schemes", nargs="+", choices=SCHEMES, default=SCHEMES)
    options.add_argument("--controls", nargs="*", choices=CONTROLS, default=())
    options.add_argument("--folds", type=int, default=10)
    options.add_argument("--repeats", type=int, default=1)
    options.add_argument("--device", default="cpu")
    given = options.parse_args()

    cohort = load_cohort(given.data, "abide", "participants.tsv", ("diagnosis", "site"))
    labels, sites = (np.array(cohort.column(name)) for name in ("diagnosis", "site"))
    encoders = {method: make_encoder(method, device=given.device) for method in given.methods}
    splits = make_splits(
        cohort, labels, sites, schemes=given.schemes, folds=given.folds, repeats=given.repeats
    )
    result, seconds = timed(
        probe, cohort, labels, "ASD", splits, encoders, controls=given.controls, sites=sites
    )

    codes, untouched = np.searchsorted(result.classes, labels), ~in_development_half(cohort)
    print_row("scheme", "features", "site-centred", *METRICS, "auc_sd", "auc", "accuracy")
    for line, (row, outcomes) in zip(result.table(), result.outcomes.items(), strict=True):
        runs = np.concatenate([outcome.split.test for outcome in outcomes])
        probabilities = np.concatenate([outcome.probabilities for outcome in outcomes])
        kept = untouched[runs]
        pooled = score(probabilities[kept], codes[runs[kept]], result.classes.index("ASD"))
        means = (line[name] for name in (*METRICS, "auc_sd"))
        print_row(*row, *means, pooled["auc"], pooled["accuracy"])
    print(f"{len(splits)} splits in {seconds:.0f} CPU s")
