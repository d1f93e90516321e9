import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from tests.driving import settings
from vivit_tackle import InputError, Tackle, read_labels
from vivit_tackle.data import augment, folds
from vivit_tackle.sheets.splits import PARTS

RUN_15 = settings().augment


def clip(name, digest=None, session=None, label=0):
    return Tackle(name, 0, session=session, label=label, digest=digest or name)


def test_the_papers_list_gives_the_papers_folds(shared):
    labels = np.array([row.label for row in read_labels(shared / "tacklenet" / "paper_733_labels.csv")])
    places = folds.cross_validation(labels, np.arange(733), 5)
    sizes = []
    for fold, (_, theirs) in enumerate(StratifiedKFold(5, shuffle=True, random_state=42).split(labels, labels)):
        partition = folds.Partition.of(places, fold, frozen=False)
        np.testing.assert_array_equal(partition.validation, theirs)
        examples = augment.balance(partition.train, labels, RUN_15, np.random.default_rng(fold))
        assert {example.record for example in examples}.isdisjoint(theirs)
        assert 758 <= len(examples) <= 760
        sizes.append((len(theirs), labels[theirs].sum(), len(examples) - len(partition.train)))
    assert sizes == [(147, 52, 172)] * 3 + [(146, 52, 173), (146, 51, 171)]


def test_tacklenets_frozen_split(shared):
    rows = read_labels(shared / "tacklenet" / "annotations_satt_fpoc.csv")
    path = shared / "tacklenet" / "splits_frozen.csv"
    places = folds.frozen_split(path, [clip(row.filename, label=row.label) for row in rows])
    said = {line.split(",")[1]: line.split(",")[3] for line in path.read_text().splitlines()}
    assert [PARTS[place] for place in places] == [said[row.filename] for row in rows]


def test_groups_join_through_bytes_and_values():
    clips = [
        clip("a", "x", "Mon"),
        clip("b", "y", "mon"),
        clip("c", "y", "07"),
        clip("d", "z", "7"),
        clip("e", "w", "8"),
    ]
    assert folds.groups(clips, "session").tolist() == [0, 0, 0, 0, 1]
    assert folds.groups(clips, None).tolist() == [0, 1, 1, 2, 3]


@given(st.integers(0, 10_000), st.integers(2, 5), st.integers(5, 30))
def test_grouped_folds_keep_groups_whole_and_hold_both_classes(seed, num_folds, num_groups):
    rng = np.random.default_rng(seed)
    groups = rng.choice(num_groups, 80, p=rng.dirichlet(np.ones(num_groups)))
    labels = (rng.random(80) < rng.beta(0.5, 1, num_groups)[groups]).astype(int)
    assume(min(len(set(groups[labels == label])) for label in (0, 1)) >= num_folds)
    places = folds.cross_validation(labels, groups, num_folds)
    assert all(len(set(places[groups == group])) == 1 for group in set(groups))
    assert all(set(labels[places == fold]) == {0, 1} for fold in range(num_folds))


@pytest.mark.parametrize(
    ("risky", "groups", "message"),
    [(4, 20, "Too few clips.*4 risky clips"), (4, 3, "Too few clips.*4 risky clips"), (6, 3, "Too few groups")],
)
def test_too_few_for_the_folds(risky, groups, message):
    with pytest.raises(InputError, match=message):
        folds.cross_validation(np.array([1] * risky + [0] * (20 - risky)), np.arange(20) % groups, 5)


def test_a_splits_sheet_as_people_save_it(tmp_path):
    clips = [clip(f"{number}.mp4", label=number % 2) for number in range(6)]
    text = (
        "Split\n\nFile; Split\n0;Train\n1.MP4;train\n2.mp4;VAL\n3.mp4;validation\n;\n4.mp4;test\n5.mp4;test\nTotal;6\n"
    )
    (tmp_path / "splits.csv").write_text(text, "utf-16")
    assert folds.frozen_split(tmp_path / "splits.csv", clips).tolist() == [0, 0, 1, 1, 2, 2]
    (tmp_path / "splits.csv").write_text(text.replace("VAL", "dev"))
    with pytest.raises(InputError, match=r"row 6: .* not 'dev'"):
        folds.frozen_split(tmp_path / "splits.csv", clips)
