"""VarCoNet on HCP: trained on the development half, and tested on runs 1 and 3 of the other 50."""

import copy

import numpy as np
from connectome_data import parser, timed
from encoders_data import in_development_half, load_cohort, print_row

from metaclean.connectome.matching import Method
from metaclean.connectome.pairing import all_pairs, repeated_rows
from metaclean.encoders.baselines import Extractor, identification_baselines
from metaclean.encoders.evaluation import PAPER_SECONDS, evaluate
from metaclean.encoders.methods import make_encoder

VARIANTS = (
    {"seed": 1},
    {"seed": 2},
    {"steps": 0},
    {"whitening": 0},
    {"whitening": 0, "kernel": 8, "stride": 4},
    {"ablation": "no-cnn"},
    {"ablation": "no-transformer"},
    {"ablation": "fixed-crops"},
    {"method": "hfmca"},
)


def report(name: str, extract: Extractor, seconds: tuple[float, ...], *more: object) -> None:
    result = evaluate(extract, test, all_pairs(test), seconds)
    within, between = (f"{part.mean():.4f}" for part in vars(result.variation).values())
    rates = (own.mean() for own in result.rates.values())
    print_row(name, *rates, within, between, result.variation.icc.mean(), *more)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--device", default="cpu")
    arguments = options.parse_args()
    cohort = load_cohort(arguments.data, "hcp", "runs.tsv")
    development = in_development_half(cohort)
    train, test = (cohort.select(np.flatnonzero(half)) for half in (development, ~development))
    test = test.select(repeated_rows(test, ["1", "3"]))

    print_row("minutes", "2-2", "2-5", "2-8", "5-5", "5-8", "8-8", "within", "between", "ICC")
    for name, extract in identification_baselines().items():
        report(name, extract, PAPER_SECONDS)
    encoder, seconds = timed(make_encoder("varconet", device=arguments.device).fit, train)
    report("varconet", encoder.transform, PAPER_SECONDS, f"trained in {seconds:.0f} CPU s")
    tuned = make_encoder("varconet", device=arguments.device, whitening=0.9, learning_rate=1e-3)
    report("whitening 0.9, rate 0.001", tuned.fit(train).transform, PAPER_SECONDS)
    blended = copy.copy(tuned).set_params(tangent_share=0.75)
    report("the same, tangent share 0.75", blended.transform, PAPER_SECONDS)

    print_row("minutes", "2-2", "within", "between", "ICC", "training, CPU s")
    shortest, ledoit_wolf = PAPER_SECONDS[:1], Method(shrinkage="ledoit-wolf")
    report("tangent, Ledoit-Wolf", lambda runs: ledoit_wolf.edges(runs.series), shortest)
    report("tangent share 1", blended.set_params(tangent_share=1).transform, shortest)
    for variant in VARIANTS:
        encoder = make_encoder(**{"method": "varconet", **variant}, device=arguments.device)
        seconds = timed(encoder.fit, train)[1]
        report(str(variant), encoder.transform, shortest, round(seconds))
