"""Whatever the model and the data, the outcome is draws or a JagsError."""

from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from random_models import outcome, random_model


@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_no_other_exception_escapes(random):
    model = random_model(random)
    note(model)
    outcome(*model)
