"""The parsers of typed values under random input."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from poolcli import PoolError
from poolcli.base import notation
from poolcli.porting.shape.chain import Layer


@given(st.text("0123456789x,:() -.eknspmaNoe=G", max_size=12))
def test_typed_values_give_a_result_or_a_clear_error(text):
    for parse in (
        notation.padding,
        notation.dimensions,
        lambda t: notation.byte_count("-m", t),
        lambda t: Layer.parse(f"max {t}", None),
    ):
        with contextlib.suppress(PoolError):
            assert parse(text)
    with contextlib.suppress(PoolError):
        assert min(notation.sizes("-k", text)) >= 1
