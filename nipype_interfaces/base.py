"""What our nodes share: traits made from the option dataclasses, and a call to one function."""

import re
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
from metaclean.core.docstrings import add_section
from metaclean.core.errors import with_keywords
from metaclean.core.options.declare import in_reading_order, takes

# A workflow deletes every output that is not connected, such as a record, except in this folder.
KEPT_FOLDER = "_nipype"
_TRAITS: dict[Any, Any] = {
    int: traits.Int,
    float: traits.Float,
    bool: traits.Bool,
    str: traits.Str,
    "file": lambda **more: File(exists=True, **more),
    "file for each run": lambda **more: traits.Either(
        File(exists=True), traits.List(File(exists=True)), **more
    ),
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
    metadata: dict[str, Any] = {
        "desc": with_keywords(declared.metadata["help"]),
        "documented_type": str(wanted),
    }
    metadata |= {"mandatory": True} if is_needed else {}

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
    names = {own.name: renamed.get(own.name, own.name) for own in in_reading_order(kind)}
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


def _entries(spec: Any) -> list[tuple[str, str, str]]:
    """Each trait's name, type and meaning: the mandatory ones first, then as in ``--help``."""
    declared = spec.class_traits(desc=lambda text: text is not None)
    order = [*(spec().keywords().values() if hasattr(spec, "keywords") else ()), *declared]

    def kind(trait: Any) -> str:
        name = type(trait.trait_type).__name__.lower()
        plain = trait.documented_type or ("path" if name in ("file", "directory") else name)
        return re.sub(
            r",? (or image|or data in memory|array or data frame)", "", plain
        ) + ", required" * bool(trait.mandatory)

    names = sorted(declared, key=lambda name: (not declared[name].mandatory, order.index(name)))
    return [(name, kind(declared[name]), declared[name].desc) for name in names]


class MetacleanInterface(SimpleInterface):
    """A node that calls one metaclean function in its working folder."""

    input_spec: ClassVar[Any]
    output_spec: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        if cls.input_spec and cls.output_spec:
            add_section(cls, "Parameters", _entries(cls.input_spec))
            add_section(cls, "Returns", _entries(cls.output_spec))

    @classmethod
    def help(cls, returnhelp: bool = False) -> str | None:
        """The docstring, which lists the inputs and outputs already."""
        return cls.__doc__ if returnhelp else print(cls.__doc__)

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
