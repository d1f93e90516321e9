"""Whether a run that starts from one of our models keeps that model's head."""

import dataclasses

import pytest

from tests.driving import REFERENCE, settings
from vivit_tackle import load_model
from vivit_tackle.classifiers.model import Training
from vivit_tackle.columns import Target
from vivit_tackle.video.window import Window
from vivit_tackle.weights import initial


@pytest.mark.parametrize(
    ("trained_column", "target", "expected"),
    [
        ("label", "satt3", True),
        ("label", "SATT3", True),
        ("label", "satt3_score", True),
        ("satt3_score", "satt3", True),
        ("satt3_score", "label", True),
        ("satt2_score", "satt2", True),
        ("satt2", "satt2", True),
        ("label", "satt2", False),
        ("satt2_score", "satt3", False),
        ("form", "form_score", False),
    ],
)
def test_head_is_kept_for_every_spelling_of_the_trained_target(trained_column, target, expected):
    training = Training(Window(frames=4, size=48), 0.5, [], [], target=Target(trained_column))
    source = dataclasses.replace(load_model(REFERENCE / "hub_safetensors"), training=training)
    assert initial.for_run(settings(init="source", target=target), lambda _: source).keeps_head == expected
