"""The corrections file says which components were looked at."""

import numpy as np
import pytest

from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.corrections import write_corrections
from metaclean.io.labels import read_labels
from metaclean.training.entries import NOISE, SIGNAL, UNLABELLED, as_targets

MIXING = np.random.default_rng(0).normal(size=(20, 5))
NOISY, UNKNOWN, UNSEEN = np.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 1], [1, 0, 0, 1, 1]], bool)


@pytest.fixture
def saved(tmp_path):
    write_corrections(tmp_path, Labels(NOISY, UNKNOWN, unseen=UNSEEN), MIXING)
    return tmp_path / names.CORRECTIONS


def test_only_what_was_looked_at_is_learned_from(saved):
    labels = read_labels(saved, MIXING)
    assert labels.words == ["noise", "signal", "noise", "signal", "unknown"]
    assert as_targets(labels).tolist() == [UNLABELLED, SIGNAL, NOISE, UNLABELLED, UNLABELLED]


def test_fsl_reads_it_and_a_label_changed_there_is_the_person_s_own(saved):
    fixlabels = pytest.importorskip("fsl.data.fixlabels")
    _, tags, noise = fixlabels.loadLabelFile(str(saved), returnIndices=True)
    assert noise == [1, 3]
    tags[3][0] = "Movement"
    fixlabels.saveLabelFile(tags, str(saved))
    labels = read_labels(saved, MIXING)
    assert labels.noise_numbers == [1, 3, 4]
    assert labels.seen.tolist() == [False, True, True, True, False]


@pytest.mark.parametrize("text", ["[2]", "".join(f"{n}, Signal, False\n" for n in range(1, 6))])
def test_a_file_without_the_mark_was_looked_at_in_full(saved, text):
    saved.write_text(text)
    assert read_labels(saved, MIXING).seen.all()
