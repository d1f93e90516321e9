"""Cached results round-trip exactly, and a crafted cache entry executes nothing."""

import dataclasses
import io
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from vivit_tackle import kept
from vivit_tackle.serialization import deserialize_value, serialize_value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    value: object


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass
class FileCreator:
    """Unpickling it creates `path`."""

    path: Path

    def __reduce__(self):
        return Path.touch, (self.path,)


DTYPES = st.sampled_from([np.bool_, np.uint8, np.int64, np.float16, np.float32, np.float64, np.complex128])
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(),
    numpy_strategies.arrays(DTYPES, numpy_strategies.array_shapes(min_dims=0, min_side=0, max_side=3)),
    numpy_strategies.arrays(DTYPES, ()).map(lambda array: array[()]),
)
VALUES = st.recursive(
    LEAVES,
    lambda children: st.one_of(
        st.lists(children),
        st.tuples(children, children),
        st.dictionaries(st.sampled_from(["array", "tuple", "Record", 3, (1, 2)]), children),
        st.builds(Record, value=children),
        st.builds(Pair, children, children),
    ),
    max_leaves=8,
)


@given(VALUES)
def test_a_value_round_trips_with_its_types(value):
    with np.printoptions(floatmode="unique"):
        assert repr(deserialize_value(serialize_value(value, [Record, Pair]), [Record, Pair])) == repr(value)


@pytest.mark.parametrize("value", [Record(value=1), Pair(1, 2), {1}, Path()])
def test_an_unlisted_type_is_not_serialized(value):
    with pytest.raises(TypeError, match=type(value).__name__):
        serialize_value([value], [])


def test_an_unlisted_type_is_not_constructed():
    with pytest.raises(ValueError, match="Record"):
        deserialize_value(serialize_value(Record(value=1), [Record]), [Pair])


def test_a_changed_byte_gives_an_error_or_the_same_value():
    value = [np.arange(4.0), "text"]
    content = serialize_value(value, [])
    error_count = 0
    for index in range(len(content)):
        try:
            damaged = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
            assert repr(deserialize_value(damaged, [])) == repr(value)
        except ValueError:
            error_count += 1
    assert error_count > len(content) / 2


def archive_object_array(value):
    np.savez(archive := io.BytesIO(), document=np.array([value], object))
    return archive.getvalue()


@pytest.mark.parametrize("encode", [pickle.dumps, archive_object_array])
def test_a_pickle_in_the_cache_is_not_executed(encode, tmp_path, monkeypatch):
    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path / "results"))
    kept.keep((1,), lambda: "first")
    [entry] = (tmp_path / "results").iterdir()
    entry.write_bytes(encode(FileCreator(tmp_path / "executed")))
    assert kept.keep((1,), lambda: "recomputed") == "recomputed"
    assert not (tmp_path / "executed").exists()
