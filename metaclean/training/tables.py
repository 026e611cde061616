"""The tables of an evaluation, from its predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from metaclean.training.metrics import (
    FIX_THRESHOLDS,
    METRICS,
    calibration_error,
    scores,
    wilcoxon_p,
)

CONDITION = ["dataset", "fraction", "setting"]
POOLED = "all"
FULL_METHOD = "A+B+C"


def _scores_by(predictions: pd.DataFrame, keys: Sequence[str], threshold: float) -> pd.DataFrame:
    rows = []
    for values, group in predictions.groupby(list(keys), sort=False):
        is_signal, p_signal = group["is_signal"].to_numpy(), group["p_signal"].to_numpy()
        found = scores(is_signal, p_signal, threshold)
        counts = {"n": len(group), "errors": round(len(group) * (1 - found["acc"]))}
        calibration = {"calibration_error": calibration_error(is_signal, p_signal)}
        rows.append({**dict(zip(keys, values, strict=True)), **counts, **found, **calibration})
    return pd.DataFrame(rows)


def _with_pooled(predictions: pd.DataFrame) -> pd.DataFrame:
    if predictions["dataset"].nunique() == 1:
        return predictions
    pooled = predictions.assign(dataset=POOLED, run=predictions["dataset"] + predictions["run"])
    return pd.concat([predictions, pooled])


def run_table(predictions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    return _scores_by(predictions, [*CONDITION, "seed", "subject", "run"], threshold)


def summary_table(predictions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """Scores over all of a dataset's components, as the mean of the seeds."""
    by_seed = _scores_by(_with_pooled(predictions), [*CONDITION, "seed"], threshold)
    return by_seed.drop(columns="seed").groupby(CONDITION, sort=False).mean().reset_index()


def threshold_table(predictions: pd.DataFrame) -> pd.DataFrame:
    """FIX's table: the mean and median over runs of TPR, TNR and (3 TPR + TNR) / 4, in percent."""
    tables = []
    for threshold in FIX_THRESHOLDS:
        runs = run_table(_with_pooled(predictions), threshold)
        runs = runs.assign(tpr=100 * runs["sen"], tnr=100 * runs["spec"], threshold=threshold)
        runs["score"] = (3 * runs["tpr"] + runs["tnr"]) / 4
        grouped = runs.groupby([*CONDITION, "threshold"], sort=False)
        tables.append(grouped[["tpr", "tnr", "score"]].agg(["mean", "median"]))
    table = pd.concat(tables).sort_index()
    table.columns = [f"{name}_{statistic}" for name, statistic in table.columns]
    return table.reset_index()


def ablation_table(predictions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The paper's table: mean and SD over runs, and Wilcoxon's p against the full method.

    Seeds are averaged first, so that a run counts once.
    """
    runs = run_table(_with_pooled(predictions), threshold)
    runs = runs.groupby([*CONDITION, "run"], sort=False)[list(METRICS)].mean()
    rows = []
    for (dataset, fraction, setting), group in runs.groupby(CONDITION, sort=False):
        own = group.droplevel(CONDITION)
        full = runs.xs((dataset, fraction, FULL_METHOD), level=CONDITION).loc[own.index]
        row = {"dataset": dataset, "fraction": fraction, "setting": setting, "runs": len(own)}
        for metric in METRICS:
            row[metric], row[f"{metric}_sd"] = own[metric].mean(), own[metric].std()
            row[f"{metric}_p"] = wilcoxon_p(np.array(own[metric]), np.array(full[metric]))
        rows.append(row)
    return pd.DataFrame(rows)
