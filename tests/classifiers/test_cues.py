"""Frozen features, the small heads on them, and the joining of looks and posture."""

import dataclasses
import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import vivit_tackle
from tests.driving import DATA, REFERENCE, settings
from tests.posing import made_up_track
from vivit_tackle.athlete.sight import Sight
from vivit_tackle.classifiers import encoder
from vivit_tackle.classifiers.interface import Task
from vivit_tackle.classifiers.model import Model
from vivit_tackle.data.folds import Partition
from vivit_tackle.inference import explain as explaining
from vivit_tackle.scoring.metrics import margin
from vivit_tackle.training.learners import learners_for
from vivit_tackle.video.window import Window
from vivit_tackle.weights import initial

CLIPS = 80
LABELS = np.arange(CLIPS) // 2 % 2
GROUPS, FOLDS = np.arange(CLIPS) // 8, np.arange(CLIPS) // 40
SMALL = {"init": str(DATA / "dinov2"), "image_size": 32, "num_frames": 8}


def sight(record, by_looks, by_posture, has_joints=True):
    """In looks, a risky clip has a bright patch that comes late at the top. In posture, its head is down."""
    rng = np.random.default_rng(record)
    clip = rng.integers(0, 60, (8, 32, 32, 3), np.uint8)
    if by_looks and LABELS[record]:
        clip[6:, :8, :8] = 255
    head = (110 if by_posture and LABELS[record] else 30) + rng.normal(0, 10)
    track = made_up_track(rng.uniform(30, 60), head, rng.choice([0, 180]) + rng.normal(0, 20), rng)
    return Sight(clip, track if has_joints else track.without_joints())


def fitted(sights, labels=LABELS, load=initial.load, **changes):
    task = Task(sights.__getitem__, labels, GROUPS, Partition.of(FOLDS.tolist(), 1, frozen=False), 1, None, "fold")
    learner = learners_for(settings("run_orig:athlete", **SMALL | changes), load).of_task(task)
    learner.warm_up()
    return learner.fit(lambda: False)


def without_attention(init):
    """A random encoder would spread each patch over all the tokens."""
    model = initial.load(init)
    for name, block in model.members[0].params["Transformer"].items():
        if name.startswith("encoderblock"):
            block["MultiHeadDotProductAttention_0"]["out"]["kernel"] *= 0
    return model


def explain(model, sight, flagged):
    return explaining.explain(model.reasons(sight), "risky" if flagged else "safe", sight.track)


def auc(logits):
    return roc_auc_score(LABELS[40:], margin(np.array(logits)))


@pytest.fixture(scope="module")
def by_both():
    return fitted([sight(record, True, True) for record in range(CLIPS)]).classifier


def test_dinov2_gives_the_tokens_that_transformers_does():
    """A small random one, with LayerScale, on frames of another size than its own."""
    expected = np.load(DATA / "dinov2" / "expected.npz")
    frozen = encoder.for_frames(vivit_tackle.load_model(DATA / "dinov2").members[0], Window("whole", 4, 24))
    clip = np.repeat(expected["frames"], 2, axis=0)
    clip[::2] = 0  # it sees the second of each pair
    np.testing.assert_allclose(encoder.tokens_of(frozen, clip).reshape(2, 9, 16), expected["tokens"][:, 1:], atol=1e-4)


@pytest.mark.parametrize(("frames", "before"), [(2, 15), (16, 13), (16, 15), (16, 23)])
def test_an_image_model_sees_the_frame_of_contact(frames, before):
    window = Window("contact", frames, 16, before)
    frozen = encoder.for_frames(vivit_tackle.load_model(DATA / "dinov2").members[0], window)
    dark, lit = np.zeros((2, *window.shape), np.uint8)
    lit[window.picks.index(before)] = 255
    assert not np.allclose(encoder.tokens_of(frozen, dark), encoder.tokens_of(frozen, lit))


@pytest.mark.parametrize("init", [str(REFERENCE / "hub_safetensors"), "random"])
def test_any_vivit_can_be_frozen(init):
    sizes = {f"random_model.{name}": size for name, size in {"width": 12, "depth": 1, "patch": 8}.items()}
    fit = fitted([sight(record, True, False) for record in range(CLIPS)], init=init, cues="looks", **sizes)
    assert (auc(fit.history[0].validation_logits), fit.cues) == (1, {})


@pytest.mark.parametrize(("telling", "idle"), [("looks", "posture"), ("posture", "looks")])
def test_the_cue_that_tells_is_the_one_that_counts_and_each_is_scored_alone(telling, idle):
    fit = fitted([sight(record, telling == "looks", telling == "posture") for record in range(CLIPS)])
    assert min(auc(fit.history[0].validation_logits), auc(fit.cues[telling].validation_logits)) > 0.98
    assert auc(fit.cues[idle].validation_logits) < 0.75


def test_either_cue_carries_a_clip_where_the_other_fails(by_both):
    no_joints = by_both.logits([sight(record, True, True, has_joints=False) for record in range(40, CLIPS)])
    assert ((margin(no_joints) > 0) == LABELS[40:]).all()
    dark = [Sight(np.zeros((8, 32, 32, 3), np.uint8), sight(record, True, True).track) for record in range(40, CLIPS)]
    assert auc(by_both.logits(dark)) > 0.98


def test_nothing_is_learnt_or_chosen_from_the_clips_that_score_it():
    sights = [sight(record, True, True) for record in range(CLIPS)]
    others = sights[:40] + [sight(record, False, False) for record in range(40, CLIPS)]
    fits = fitted(sights), fitted(others, np.where(FOLDS == 1, 1 - LABELS, LABELS))
    assert len({Model([fit.classifier]).digest for fit in fits}) == 1


def test_a_mirrored_tackle_scores_the_same(by_both):
    plain = [sight(record, True, True) for record in range(40, 46)]
    mirrored = [Sight(each.clip[:, :, ::-1], each.track.mirrored()) for each in plain]
    np.testing.assert_allclose(by_both.logits(mirrored), by_both.logits(plain), atol=1e-3)


def test_an_explanation_names_the_cue_the_part_of_the_body_and_the_place_that_decided():
    sights = [sight(record, False, True) for record in range(CLIPS)]
    model = Model([fitted(sights).classifier])
    for record in range(40, 48):
        why = explain(model, sights[record], bool(LABELS[record]))
        assert (bool(re.match(r"Why: posture \d+% \(head", why.words)), why.heat.max() < 0.3) == (True, True)

    assert "close call" in explain(model, dataclasses.replace(sights[40], clip=sights[0].clip), True).words

    sights = [sight(record, True, False) for record in range(CLIPS)]
    why = explain(Model([fitted(sights, load=without_attention).classifier]), sights[42], True)
    assert why.words.startswith("Why: looks")
    assert np.unravel_index(why.heat.argmax(), why.heat.shape) == (3, 0, 0)


def test_with_no_joints_to_learn_from_it_goes_by_looks_or_says_why_not():
    sights = [sight(record, True, True, has_joints=False) for record in range(CLIPS)]
    fit = fitted(sights)
    assert (auc(fit.history[0].validation_logits), list(fit.cues)) == (1, ["looks"])
    with pytest.raises(vivit_tackle.InputError, match="no posture to learn from"):
        fitted(sights, cues="posture")
