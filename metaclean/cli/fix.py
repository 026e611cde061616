"""``metaclean fix``"""

from pathlib import Path
from typing import Any

import metaclean
from metaclean.cli import adapt, evaluate
from metaclean.cli._flags import Commands, add_command
from metaclean.core.errors import InputError
from metaclean.core.options.fix import FixApplyOptions, FixClassifyOptions, FixOptions


def register(commands: Commands) -> None:
    summary = "Clean a FEAT folder, with FIX's command lines and file names."
    # To FIX, -h is the high-pass: a script that kept it must not print help and carry on.
    parser = add_command(commands, "fix", summary, FixOptions, handle, add_help=False)
    parser.add_argument("--help", action="help", help="show this help message and exit")
    parser.add_argument(
        "more", nargs="*", metavar="MODEL THRESHOLD", help="as for FIX; for -t and -C, more folders"
    )
    stage = parser.add_mutually_exclusive_group().add_argument
    stage("-f", "--features", action="store_true", help="only check or make the decomposition")
    stage("-c", "--classify", action="store_true", help="only write the labels")
    stage("-a", "--apply", type=Path, metavar="LABELS", help="only clean, with these")
    stage("-t", dest="train", metavar="NAME", help="fit NAME.safetensors to labelled folders")
    stage("-C", dest="test", metavar="MODEL", help="score it on labelled folders: -C MODEL OUT DIR")
    parser.add_argument("-l", action="store_true", help="no effect: -t always cross-validates")


def handle(more: list[str], train: str | None, test: str | None, **given: Any) -> None:
    features, classify, apply, _ = map(given.pop, ("features", "classify", "apply", "l"))
    if given.get("feat") is None and not apply:
        raise InputError("DIR", "it is missing", "Give a FEAT folder, or -a with a label file")
    if train:
        _train(train, [given["feat"], *map(Path, more)], given)
    elif test:
        _test(test, [given["feat"], *map(Path, more)], given)
    else:
        _label_and_clean(more, features, classify, apply, given)


def _label_and_clean(
    more: list[str], features: bool, classify: bool, apply: Path | None, given: dict[str, Any]
) -> None:
    if len(more) > (0 if apply or features else 2):
        raise InputError(more[-1], "one argument too many", "Give DIR MODEL THRESHOLD at most")
    if more:
        given = _model_and_threshold(given, *more)

    options, labelled, cleaned = FixOptions(**given), None, None
    if features:
        from metaclean.workflows.fix import fix_decompose

        ica_dir = fix_decompose(FixClassifyOptions(**options.keywords(FixClassifyOptions)))
        print(f"{ica_dir} is ready to be labelled")
    elif apply:
        cleaned = metaclean.fix_apply(apply, **options.keywords(FixApplyOptions))
    elif classify:
        labelled = metaclean.fix_classify(**options.keywords(FixClassifyOptions))
    else:
        labelled, cleaned = metaclean.fix(**given)
    if labelled:
        print(f"{labelled.labels}\nWrote {labelled.labels_file}")
    if cleaned:
        print(f"Removed {cleaned.variance_removed:.1%} of the variance\nWrote {cleaned.out_file}")


def _model_and_threshold(given: dict[str, Any], model: str, threshold: str = "") -> dict[str, Any]:
    """Our own flags win, so that a wrapper can add them to the line that a script made."""
    from metaclean.layouts.fix_models import model_in_place_of, model_name

    found: dict[str, Any] = {"model_name": model_name(model)}
    try:
        found |= {"threshold": float(threshold)} if threshold else {}
    except ValueError:
        raise InputError("THRESHOLD", f"got {threshold!r}", "Give from 0 to 100") from None
    return found | {"model": given.get("model") or model_in_place_of(model)} | given


def _train(name: str, folders: list[Path], given: dict[str, Any]) -> None:
    from metaclean.layouts.fix_models import trained_model

    shared = {
        key: given[key] for key in ("model", "head", "tr", "seed", "nthreads") if key in given
    }
    print(adapt.describe(metaclean.adapt(folders, trained_model(name), **shared)))


def _test(model: str, folders: list[Path], given: dict[str, Any]) -> None:
    from metaclean.io.names import FEAT_ICA
    from metaclean.layouts.fix_models import model_in_place_of, model_name

    has_out = not any((folders[0] / name).exists() for name in (FEAT_ICA, "melodic_mix"))
    out = folders.pop(0) if has_out else given.get("out") or f"{model_name(model)}_accuracy"
    if not folders:
        raise InputError(out, "no labelled folder follows it", "Give -C MODEL OUT DIR...")
    shared = {key: given[key] for key in ("head", "threshold", "nthreads") if key in given}
    evaluate.handle(manifests=folders, out=out, model=model_in_place_of(model), **shared)
