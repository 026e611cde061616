"""``Denoiser``: the same cleaning as an estimator in nilearn's manner."""

import html
from dataclasses import field, fields, make_dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from metaclean.classify.labelling import classify
from metaclean.core.errors import InputError, StrPath, naming_keywords
from metaclean.core.options.declare import Threads, add_parameters
from metaclean.core.options.denoising import RunInputs, Settings
from metaclean.core.runtime import limit_threads, noting_warnings
from metaclean.ica.match import is_of_another_run
from metaclean.io.atomic import write_text
from metaclean.io.images import as_image, image_path, open_image
from metaclean.io.surfaces import is_surface
from metaclean.layouts.plain import run_files
from metaclean.layouts.plan import Layout, Target
from metaclean.report.run_page import render_run
from metaclean.workflows.cleaning import CleanedRun
from metaclean.workflows.fitting import fit_components
from metaclean.workflows.recording import assess, describe_cleaning, describe_fit, finish_warnings
from metaclean.workflows.reporting import run_report

_NILEARN_NAMES = {"mask": "mask_img", "tr": "t_r"}
_OPTIONS = sorted(
    (own for kind in (RunInputs, Settings, Threads) for own in fields(kind)),
    key=lambda own: own.name not in _NILEARN_NAMES,
)
_Parameters: Any = make_dataclass(
    "_Parameters",
    [(_NILEARN_NAMES.get(own.name, own.name), Any, field(default=own.default)) for own in _OPTIONS],
    eq=False,
    repr=False,
)


class Page(str):
    """A report's HTML, which a notebook shows."""

    def save_as_html(self, path: StrPath) -> None:
        write_text(path, self)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self)}" width="100%" height="800"></iframe>'


class Denoiser(_Parameters, BaseEstimator):
    """Decompose, label and clean one run in memory. No file is written.

    Attributes
    ----------
    components_img_ : Nifti1Image
        The components' z maps.
    mixing_ : array, (volumes, components)
        Their time courses.
    labels_ : Labels
        ``noise``, ``unknown`` and ``p_signal``, with one value per component.
    sample_mask_ : array
        The indices of the volumes that are neither dummy scans nor censored, as nilearn takes them.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> denoiser = metaclean.Denoiser(mask_img=example.mask, dim=8)
    >>> denoiser.fit_transform(example.bold, events=example.events).shape[3]
    120
    >>> denoiser.mixing_.shape, len(denoiser.sample_mask_)
    ((120, 8), 117)
    """

    def fit(self, img: Any, y: None = None, **of_this_run: Any) -> Self:
        """Find and label the components of ``img``.

        Parameters
        ----------
        img : path or image
            A motion-corrected 4D run.
        y : None
            Not used.
        **of_this_run
            ``events``, ``confounds``, ``confounds_file`` and ``motion`` in place of the estimator's
            own, and ``labels`` in place of the model's.

        Returns
        -------
        Denoiser
            Itself.
        """
        self._fit_run(img, **of_this_run)
        return self

    def fit_transform(self, img: Any, y: None = None, **of_this_run: Any) -> Any:
        """Take the parameters of ``fit``, do as it does, and return the cleaned image."""
        return self._fit_run(img, **of_this_run)

    @naming_keywords(**_NILEARN_NAMES)
    def transform(self, img: Any, mask_img: Any = None) -> Any:
        """Clean the fitted run in any space, on surfaces too.

        Parameters
        ----------
        img : path or image
            The run that was fitted, as NIfTI, CIFTI or GIFTI. Another run is refused.
        mask_img : path or image, optional
            The brain mask in that space.

        Returns
        -------
        image
            The cleaned run, in the format of ``img``.
        """
        check_is_fitted(self)
        if mask_img is None and not is_surface(img) and open_image(img).grid.matches(self._grid):
            mask_img = self.mask_img
        with limit_threads(self.nthreads):
            cleaned, steady = CleanedRun.of(self._fit, img, mask_img), self._fit.model.fitted
            if is_of_another_run(self.mixing_[steady], cleaned.series[steady]):
                cause = "it is not the run that was fitted"
                raise InputError(image_path(img), cause, "Call fit_transform on each run")
            return cleaned.image()

    def generate_report(self) -> Page:
        """The page that ``run`` writes. ``save_as_html`` saves it."""
        check_is_fitted(self)
        labelled, settings = self._report.labelled, self._fit.settings
        with limit_threads(self.nthreads):
            explained = classify(
                labelled.decomposition, labelled.model, settings.head, None, "doubtful"
            )
            labelled = replace(labelled, gradcam=explained.gradcam)
            return Page(render_run(replace(self._report, labelled=labelled)))

    @naming_keywords(**_NILEARN_NAMES)
    def _fit_run(self, img: Any, labels: Any = None, **of_this_run: Any) -> Any:
        given = {
            own.name: getattr(self, _NILEARN_NAMES.get(own.name, own.name)) for own in _OPTIONS
        }
        given |= {name: value for name, value in of_this_run.items() if value is not None}
        target, nthreads = Target(img, Path(), given.pop("mask")), given.pop("nthreads")
        inputs = {name: given.pop(name) for name in ("motion", "confounds_file", "events")}
        inputs["events"] = RunInputs(events=inputs["events"]).events
        with limit_threads(nthreads), noting_warnings() as warnings:
            fit, ica = fit_components(
                Layout("run", [target], labels=labels, **inputs), Settings(**given)
            )
            if refusal := fit.refusal(image_path(img)):
                raise refusal
            cleaned = CleanedRun(fit, ica.loaded)
            image, (comparison, assessment) = cleaned.image(), assess(cleaned)
            record = describe_fit(fit, "run") | assessment | describe_cleaning(cleaned)
            record["warnings"] = finish_warnings(fit, record, image_path(img), warnings)
            self._report = run_report(run_files(img, "").name, fit, comparison, record)
        found = ica.decomposition
        self._fit, self._grid = fit, found.mask.grid
        self.components_img_ = as_image(ica.loaded.file, found.maps, found.mask)
        self.mixing_, self.labels_ = fit.mixing, fit.verdict.labels
        self.sample_mask_ = np.flatnonzero(fit.confounds.volumes.kept)
        return image


add_parameters(Denoiser, _OPTIONS, **_NILEARN_NAMES)
