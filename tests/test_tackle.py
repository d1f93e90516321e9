import pytest
from hypothesis import given
from hypothesis import strategies as st

from vivit_tackle import Tackle
from vivit_tackle.tackle import pair


def at_30_fps(tackle):
    frame = tackle.pred_fpoc_frame if tackle.contact_frame is None else tackle.contact_frame
    return tackle.contact_seconds or frame / 30


@pytest.mark.parametrize(
    ("rows", "frames", "expected"),
    [
        ([{"contact_frame": 10}, {"contact_frame": 100}, {"contact_frame": 300}], [104, 12, 98], {0: 1, 1: 2}),
        ([{"contact_frame": 55}, {"contact_frame": 146}], [100, 10], {0: 1}),  # 45 frames are near, and 46 are not
        ([{"contact_frame": 50}, {"contact_frame": 90}], [60, 10], {0: 1, 1: 0}),  # the first gives way
        ([{"contact_seconds": 4.1}], [30, 120], {0: 1}),
        ([{"contact_frame": 110, "pred_fpoc_frame": 30}], [30, 120], {0: 0}),  # it was moved from its guess
        ([{"pred_fpoc_frame": 100}], [30, 120], {0: 1}),  # a dismissal
        ([{"athlete": "Ann"}, {"contact_frame": 33}], [30, 120], {0: 1, 1: 0}),
        ([{"label": 1}], [30, 120], {}),
        ([{"label": 1}], [30], {0: 0}),
        ([{"contact_frame": 33}, {"contact_frame": 99}], [None], {0: 0}),  # a guess of the whole video
    ],
)
def test_each_row_gets_its_own_guess(rows, frames, expected):
    guesses = [Tackle("a.mp4", frame) for frame in frames]
    assert pair([Tackle("a.mp4", **row) for row in rows], guesses, at_30_fps) == expected


FRAMES = st.none() | st.integers(0, 200)


@given(st.lists(st.builds(Tackle, st.just("a.mp4"), FRAMES, pred_fpoc_frame=FRAMES)), st.lists(FRAMES, max_size=5))
def test_no_guess_goes_to_two_rows(rows, frames):
    taken = list(pair(rows, [Tackle("a.mp4", frame) for frame in frames], at_30_fps).values())
    assert len(set(taken)) == len(taken)
