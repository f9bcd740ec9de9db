"""`frozen` classes compare, hash and print as the standard library's do."""

from dataclasses import dataclass, field, replace

import pytest

from poolcli.base.values import frozen


def behaviour(decorator):
    @decorator
    class Box:
        size: int
        note: str = field(default="", compare=False, repr=False)

    @decorator
    class Crate(Box):
        pass

    values = [Box(1), Box(1, "a"), replace(Box(1), size=2), Crate(1), (1,)]
    return [[a == b for a in values] for b in values], len(set(values)), list(map(repr, values))


def test_values_behave_as_frozen_dataclasses():
    assert behaviour(frozen()) == behaviour(dataclass(frozen=True))


def test_fields_can_be_keywords_only():
    with pytest.raises(TypeError):
        frozen(kw_only=True)(type("Box", (), {"__annotations__": {"size": int}}))(1)
