"""What the tables of these tests share."""

import pytest

import optlab


def rows(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table)


def assert_refused(spec, words, **options):
    with pytest.raises(optlab.SpecError) as caught:
        optlab.schedule(spec, **options)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value
