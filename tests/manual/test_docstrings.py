"""Every public name says what it takes and gives, and its example runs."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import metaclean
import nipype_interfaces

REFERENCE = "".join(own.read_text() for own in Path(__file__).parents[2].glob("docs/*.rst"))
PUBLIC = [(package, name) for package in (metaclean, nipype_interfaces) for name in package.__all__]
each_name = pytest.mark.parametrize(("package", "name"), PUBLIC, ids=[name for _, name in PUBLIC])


@each_name
def test_parameters_and_result_are_described(package, name):
    public = getattr(package, name)
    parts = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(public))
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    if hasattr(public, "input_spec"):
        expected = set(public.input_spec().copyable_trait_names())
        assert all(f"{own} : " in sections["Returns"] for own in public.output_spec().trait_get())
    else:
        function = public.__init__ if public is metaclean.InputError else public
        parameters = inspect.signature(function).parameters.values()
        expected = {own.name for own in parameters if own.kind != own.VAR_KEYWORD} - {"self"}
        assert inspect.isclass(public) or "Returns" in sections
    assert expected <= set(re.findall(r"^(\w+) : .+\n    \S", sections["Parameters"], re.MULTILINE))
    assert name in sections["Examples"]
    assert f":: {name}\n" in REFERENCE


@each_name
def test_example_runs(package, name, empty_folder):
    text, report = inspect.getdoc(getattr(package, name)), []
    example = doctest.DocTestParser().get_doctest(text, {"metaclean": metaclean}, name, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(
        report
    )
