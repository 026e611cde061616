from dataclasses import replace

import numpy as np
import pytest

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.encoders.segments import crop, durations
from metaclean.encoders.varconet import VarCoNet


def one_run(series, censored):
    kept = np.delete(series, censored, axis=0)
    return Cohort(("a",), ("1",), np.array([2.0]), ("x", "y"), (kept,), censored=(tuple(censored),))


def test_windows_are_cut_in_time_and_avoid_long_gaps():
    cohort = one_run(np.arange(100.0)[:, None] * [1, 1], [2, 3, *range(38, 60), 95])
    assert durations(cohort).tolist() == [200]
    first, middle, last = (crop(cohort, 40, position) for position in (0, 0.5, 1))
    assert first.series[0][:, 0].tolist() == [0, 1, *range(4, 20)]
    assert middle.series[0][:, 0].tolist() == list(range(60, 70))
    assert (last.series[0][0, 0], last.censored) == (80, ((15,),))
    with pytest.raises(InputError, match="gives 1 time points"):
        crop(one_run(np.ones((100, 2)), [i for i in range(100) if i % 20]), 40, 0)


def test_resampled_frames_keep_their_times():
    def waves(times):
        return np.sin(np.outer(times, [0.11, 0.07]))

    cohort, times = one_run(waves(2.0 * np.arange(120)), list(range(41, 55))), np.arange(160) * 1.5
    measured = cohort.series[0]
    expected = (waves(times[(times <= 81) | (times > 109)]) - measured.mean(0)) / measured.std(0)
    np.testing.assert_allclose(VarCoNet()._prepare(cohort)[0], expected, atol=0.1)
    closed_up = VarCoNet()._prepare(replace(cohort, censored=()))[0]
    assert np.abs(closed_up[:130] - expected[:130]).max() > 0.2
