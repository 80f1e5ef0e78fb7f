import pytest

from verify.real_kernels import recorded, verified


@pytest.mark.parametrize(
    ("case", "answer"), [pytest.param(*pair, id=f"{pair[0]['spec']}-{pair[0]['dtype']}") for pair in recorded()]
)
def test_recorded_outputs_match(case, answer):
    result = verified(case, answer)
    assert result.verdict == "match", result.cause or result.notes
