"""What our nodes share."""

from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, SimpleInterface, isdefined, traits

from metaclean import __version__


class ThreadedInputSpec(BaseInterfaceInputSpec):
    num_threads = traits.Int(1, usedefault=True, nohash=True, desc="threads for BLAS and torch")


class MetacleanInterface(SimpleInterface):
    """A node that calls one metaclean function in its working folder."""

    @property
    def version(self) -> str:
        return __version__

    def given(self, *names: str, **renamed: str) -> dict[str, Any]:
        """The inputs that are set, as keywords. ``nthreads="num_threads"`` renames one."""
        pairs = {**{name: name for name in names}, **renamed}
        values = {keyword: getattr(self.inputs, name) for keyword, name in pairs.items()}
        return {keyword: value for keyword, value in values.items() if isdefined(value)}
