"""What our nodes share: traits made from the option dataclasses, and a call to one function."""

from dataclasses import MISSING, Field, fields
from typing import Any, ClassVar

from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    Directory,
    File,
    InputMultiObject,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)

from metaclean import __version__
from metaclean.core.options.declare import takes

# A workflow deletes every output that is not connected, such as a record, except in this folder.
KEPT_FOLDER = "_nipype"
_TRAITS: dict[Any, Any] = {
    int: traits.Int,
    float: traits.Float,
    bool: traits.Bool,
    str: traits.Str,
    "file": lambda **more: File(exists=True, **more),
    "folder": lambda **more: Directory(exists=True, **more),
    "file or folder": lambda **more: traits.Either(
        File(exists=True), Directory(exists=True), **more
    ),
    "file or name": lambda **more: traits.Either(File(exists=True), traits.Str(), **more),
    "output": lambda **more: File(hash_files=False, **more),
}


class ThreadedInputSpec(BaseInterfaceInputSpec):
    num_threads = traits.Int(1, usedefault=True, nohash=True, desc="threads for BLAS and torch")


def _trait(declared: Field) -> Any:
    wanted = takes(declared.type)
    is_needed = declared.default is MISSING and wanted.kind != "output"
    metadata = {"desc": declared.metadata["help"], **({"mandatory": True} if is_needed else {})}

    def single(**more: Any) -> Any:
        return (
            traits.Enum(*wanted.choices, **more) if wanted.choices else _TRAITS[wanted.kind](**more)
        )

    if wanted.count == "+":
        return InputMultiObject(single(), **metadata)
    return single(**metadata) if wanted.count == 1 else traits.Tuple(single(), single(), **metadata)


def inputs_of(kind: type, base: type = ThreadedInputSpec, **renamed: str | None) -> Any:
    """A base class with a trait for each option of ``kind``. Only a subclass can be pickled.

    ``bold="in_file"`` gives a trait another name than its keyword, and ``out=None`` leaves it out.
    """
    names = {own.name: renamed.get(own.name, own.name) for own in fields(kind)}
    made = {
        name: _trait(own)
        for own in fields(kind)
        if own.name != "nthreads" and (name := names[own.name])
    }
    keywords = {key: name for key, name in names.items() if name} | {"nthreads": "num_threads"}
    return type(base)(f"{kind.__name__}Spec", (base,), {**made, "keywords": lambda _: keywords})


def outputs_of(**described: str) -> Any:
    """A base class with these outputs, which are folders if their name ends in ``_dir``."""
    made = {
        name: (Directory if name.endswith("_dir") else File)(exists=True, desc=text)
        for name, text in described.items()
    }
    return type(TraitedSpec)("FilesSpec", (TraitedSpec,), made)


class MetacleanInterface(SimpleInterface):
    """A node that calls one metaclean function in its working folder."""

    input_spec: ClassVar[Any]

    @property
    def version(self) -> str:
        return __version__

    def given(self, *names: str, **renamed: str) -> dict[str, Any]:
        """The inputs that are set, as keywords. ``nthreads="num_threads"`` renames one."""
        pairs = {**{name: name for name in names}, **renamed}
        values = {keyword: getattr(self.inputs, name) for keyword, name in pairs.items()}
        return {keyword: value for keyword, value in values.items() if isdefined(value)}

    def options(self) -> dict[str, Any]:
        """The inputs from ``inputs_of`` that are set, under their keywords' names."""
        return self.given(**self.inputs.keywords())
