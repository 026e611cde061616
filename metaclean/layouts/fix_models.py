"""The models that FIX's command lines name, and which of ours stands in for each."""

import re
from pathlib import Path

from metaclean.core.errors import InputError
from metaclean.core.runtime import log

FIX_ENDINGS = (".rdata", ".pyfix_model")
_OUR_ENDING = ".safetensors"
_SHIPPED_WITH_FIX = re.compile(r"Standard|UKBiobank|(HCP|HCP7T|WhII)_\w+")


def model_name(model: str) -> str:
    """What FIX calls it in the label file's name."""
    path = Path(model)
    return path.stem if path.suffix.lower() in (*FIX_ENDINGS, _OUR_ENDING) else path.name


def trained_model(name: str) -> Path:
    return Path(name).parent / f"{model_name(name)}{_OUR_ENDING}"


def model_in_place_of(model: str) -> Path | None:
    """Our model of that name; or None, for the shipped one, if it is one of FIX's."""
    path = Path(model)
    is_fixs = path.suffix.lower() in FIX_ENDINGS
    if path.is_file() and not is_fixs:
        return path
    for ours in (trained_model(model), path.resolve()):
        if ours.suffix == _OUR_ENDING and ours.is_file():
            return ours
    if not path.is_file() and not _SHIPPED_WITH_FIX.fullmatch(model_name(model)):
        raise InputError(model, "no such model file", "Check the path, or leave the model out")
    log.warning("%s is FIX's model, which cannot be read: labelling with the shipped one", model)
    return None
