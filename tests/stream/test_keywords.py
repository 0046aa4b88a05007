"""The keywords that an editor offers are those that the functions take, with the same types."""

import inspect
import typing

from jax.typing import ArrayLike
from numpy.typing import DTypeLike

import jaxsparse as js
from jaxsparse.sources import ReadKeywords, ReadOptions
from jaxsparse.stream.keywords import AccumulateKeywords
from jaxsparse.sums.provenance import Bounds, Precision
from jaxsparse.sums.screening import NanPolicy

# Names that the modules import only for a type checker.
LATE = {"ArrayLike": ArrayLike, "Bounds": Bounds, "DTypeLike": DTypeLike, "NanPolicy": NanPolicy}
LATE |= {"Precision": Precision, "ReadOptions": ReadOptions}


def hints(holder):
    return typing.get_type_hints(holder, localns=LATE)


def test_the_reading_keywords_are_the_fields_of_the_options():
    assert hints(ReadKeywords) == hints(ReadOptions) | {"options": ReadOptions | None}


def test_the_keywords_of_a_pass_are_the_arguments_of_accumulate():
    own = set(hints(AccumulateKeywords)) - set(hints(ReadKeywords))
    assert own == set(inspect.signature(js.accumulate).parameters) - {"source", "read_options"}
    for name in own - {"by"}:
        assert hints(AccumulateKeywords)[name] == hints(js.accumulate)[name], name
