"""Training an encoder, and searching its settings."""

from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.encoders import FitOptions, TuneOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.encoders.base import Encoder
from metaclean.encoders.fine_tuning import VALIDATION_FOLDS
from metaclean.encoders.methods import make_encoder
from metaclean.encoders.splits import check_class_sizes
from metaclean.encoders.tuning import search
from metaclean.encoders.varconet import VarCoNet
from metaclean.io.atomic import refuse_overwrite
from metaclean.io.connectome.outputs import output_folder, write_rows, write_summary
from metaclean.io.encoders.models import checkpoint_file, save_encoder
from metaclean.io.encoders.phenotype import labelled_runs
from metaclean.io.encoders.results import describe_job
from metaclean.io.model_file import check_model_output
from metaclean.report.encoders.figures import draw_trials
from metaclean.workflows.encoders.inputs import chosen_encoder, read_runs


@with_options(FitOptions)
def fit_encoder(options: FitOptions) -> Encoder:
    """Train a connectome encoder on a cohort's runs, and save it as ``out``.

    With ``label`` it is then fine-tuned to predict that column, starting from ``model`` if given.

    Returns
    -------
    VarCoNet or HFMCA
        The fitted encoder.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> model = f"{folder}/model.safetensors"
    >>> encoder = metaclean.fit_encoder(table, model, steps=2)
    >>> encoder.method
    'varconet'
    """
    if options.model and not options.label:
        raise InputError("--model", "a trained model can only be fine-tuned", "Add --label")
    encoder = chosen_encoder(options)
    check_model_output(options.out)
    cohort = read_runs(options)
    refuse_overwrite(options.out, [options.model, *cohort.files])
    if options.label:
        labelled, labels = labelled_runs(cohort, options.label)
        people = np.array(labelled.participant_ids)
        check_class_sizes(labels, people, VALIDATION_FOLDS, cohort.source)
    checkpoint = Path(f"{options.out}.checkpoint")
    with limit_threads(options.nthreads):
        if not options.model:
            encoder.fit(cohort, checkpoint=checkpoint_file(checkpoint, encoder, cohort))
        if options.label:
            encoder = encoder.fine_tune(labelled, labels)
    save_encoder(encoder, options.out)
    if not options.model:
        checkpoint.unlink(missing_ok=True)
    log.info("wrote %s, trained on %d people", options.out, len(cohort.participants))
    return encoder


@with_options(TuneOptions)
def tune_encoder(options: TuneOptions) -> dict[str, Any]:
    """Search the VarCoNet settings that are not given; write the trials and the best model.

    It needs the ``tune`` extra.

    Returns
    -------
    dict
        What ``summary.json`` holds: the ``best`` trial, its ``settings``, and the
        ``validation_people`` who chose it. Its objective is no test score.

    Examples
    --------
    >>> import metaclean, tempfile
    >>> folder = tempfile.mkdtemp()
    >>> table = metaclean.example_cohort(f"{folder}/runs")
    >>> fixed = {"steps": 1, "layers": 1, "heads": 1, "feedforward": 16, "batch_size": 8}
    >>> summary = metaclean.tune_encoder(table, f"{folder}/tuned", trials=1, **fixed)
    >>> len(summary["validation_people"])
    4
    """
    fixed, preset = options.overrides(), options.preset or "default"
    start = make_encoder("varconet", preset, seed=options.seed, device=options.device, **fixed)
    assert isinstance(start, VarCoNet)
    cohort = read_runs(options)
    with limit_threads(options.nthreads), output_folder(options.out, cohort.files) as folder:
        found = search(start, cohort, options.trials, fixed)
        write_rows(folder / "trials.tsv", found.trials)
        draw_trials(folder / "trials.png", found.trials)
        save_encoder(found.encoder, folder / "model.safetensors")
        content = {"best": found.best_trial, "validation_people": found.validation_people}
        return write_summary(folder, content | describe_job(found.encoder, None, cohort))
