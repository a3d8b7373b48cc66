"""The rows that train and judge after a change, and the confidence of repeated tries."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from heldonce.core.retraining import Retraining, confidence_at

TIME = st.integers(0, 30)


@given(st.lists(TIME, min_size=1, max_size=60), TIME, TIME, st.integers(0, 3))
def test_no_row_of_the_alarm_judges_and_no_trial_sees_the_future(times, onset, length, delay):
    times = np.array(times, float)
    plan = Retraining.of(times, onset, onset + length)
    assert plan.cut >= onset + length
    trained = times[times < plan.cut]
    for start in plan.starts(trained) if len(trained) else ():
        fold = plan.trial(trained, start, delay)
        first = trained[fold.validation].min(initial=np.inf)
        assert first >= onset and (trained[fold.train] + delay <= first).all()
        assert not set(fold.train) & set(fold.validation)


@given(st.floats(0.8, 0.999))
def test_twelve_tries_err_at_most_twice_as_often_as_the_first(declared):
    errors = [1 - confidence_at(tries, declared) for tries in range(1, 13)]
    assert errors[0] == 1 - declared
    assert 1.9 * errors[0] < sum(errors) <= 2 * errors[0] + 1e-12
