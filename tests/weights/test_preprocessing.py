"""Pixel normalisation of Hub checkpoints.

vivit_processors.json holds processor configs as transformers 5.27.1 saved them, each with the logits that transformers
computed through that processor for the reference model and clips.
"""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.driving import DATA, REFERENCE, digest, read_json
from vivit_tackle import InputError, load_model

PROCESSORS = read_json(DATA / "vivit_processors.json")
DEFAULT_PROCESSOR = PROCESSORS["default"]["config"]
CLIPS = np.load(REFERENCE / "expected.npz")["clips"]
CONFIG = read_json(REFERENCE / "hub_safetensors" / "config.json")
TENSORS = load_file(REFERENCE / "hub_safetensors" / "model.safetensors")
KINETICS_CONFIG = CONFIG | {"id2label": {index: f"LABEL_{index}" for index in range(400)}}
KINETICS_HEAD = {"classifier.weight": np.ones((400, 32), np.float32), "classifier.bias": np.zeros(400, np.float32)}
HEADLESS = {name: tensor for name, tensor in TENSORS.items() if name not in KINETICS_HEAD}
TRAINED = {"problem_type": "single_label_classification"}


def write_checkpoint(directory, processor_files, config=CONFIG, tensors=TENSORS):
    directory.mkdir(exist_ok=True)
    for filename, content in {"config.json": config, **processor_files}.items():
        (directory / filename).write_text(json.dumps(content))
    save_file(tensors, directory / "model.safetensors")
    return directory


def assert_logits_match(directory, case):
    np.testing.assert_allclose(load_model(directory).logits(CLIPS), PROCESSORS[case]["logits"], atol=1e-4)


@pytest.mark.parametrize("case", PROCESSORS)
def test_fine_tuned_vivit_gives_the_logits_of_transformers(case, tmp_path):
    files = {PROCESSORS[case]["filename"]: PROCESSORS[case]["config"]}
    assert_logits_match(write_checkpoint(tmp_path, files), case)


@pytest.mark.parametrize(
    ("processor", "case"),
    [
        ({"do_resize": True}, "default"),
        ({"feature_extractor_type": "VivitFeatureExtractor", "image_mean": None, "image_std": None}, "default"),
        ({"video_processor_type": "VivitVideoProcessor", "offset": False}, "default"),
        ({"do_normalize": False, "do_zero_centering": True}, "no_normalize"),
        ({"do_rescale": False, "offset": False}, "no_normalize"),  # input from 0 to 1, with mean and std 0.5
    ],
)
def test_omitted_keys_take_the_processor_defaults(processor, case, tmp_path):
    assert_logits_match(write_checkpoint(tmp_path, {"preprocessor_config.json": processor}), case)


@pytest.mark.parametrize(
    "files",
    [
        {"video_preprocessor_config.json": PROCESSORS["video_channel_statistics"]["config"]},
        {"processor_config.json": {"video_processor": PROCESSORS["video_channel_statistics"]["config"]}},
        {"processor_config.json": {"image_processor": PROCESSORS["channel_statistics"]["config"]}},
    ],
)
def test_newer_processor_files_take_precedence(files, tmp_path):
    write_checkpoint(tmp_path, files | {"preprocessor_config.json": DEFAULT_PROCESSOR})
    assert_logits_match(tmp_path, "channel_statistics")


@pytest.mark.parametrize(
    ("config", "tensors", "is_google_copy"),
    [
        (KINETICS_CONFIG, TENSORS | KINETICS_HEAD, True),
        (KINETICS_CONFIG, HEADLESS, True),
        (KINETICS_CONFIG | TRAINED, TENSORS | KINETICS_HEAD, False),
        (KINETICS_CONFIG, TENSORS, False),
        (CONFIG | {"_name_or_path": "google/vivit-b-16x2-kinetics400"}, TENSORS, False),
    ],
)
def test_only_a_copy_of_googles_weights_ignores_its_processor(config, tensors, is_google_copy, tmp_path):
    write_checkpoint(tmp_path, {"preprocessor_config.json": DEFAULT_PROCESSOR}, config, tensors)
    [actual], [scenic] = load_model(tmp_path).members, load_model(REFERENCE / "scenic").members
    expected_gain = 1 if is_google_copy else 2  # -3 to 1 is twice as wide as -1 to 1
    np.testing.assert_array_equal(
        actual.params["embedding"]["kernel"], expected_gain * scenic.params["embedding"]["kernel"]
    )


def test_vivit_without_a_processor_keeps_scenics_range_and_warns(tmp_path, caplog):
    assert digest(write_checkpoint(tmp_path, {})) == digest(REFERENCE / "scenic")
    assert "pixels from -1 to 1 are assumed" in caplog.text


def test_vivit_trained_in_transformers_requires_its_processor(tmp_path):
    with pytest.raises(InputError, match=r"pixel range is unknown.*save_pretrained"):
        load_model(write_checkpoint(tmp_path, {}, CONFIG | TRAINED))


def test_zero_std_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"image_std=\[1, 0, 1\]"):
        load_model(write_checkpoint(tmp_path, {"preprocessor_config.json": {"image_std": [1, 0, 1]}}))
