import json
import os
import pickle
import re
import shutil
import zipfile

import ml_dtypes
import numpy as np
import pytest
from flax import serialization, traverse_util
from safetensors.numpy import load_file, save_file

from tests.driving import DATA, REFERENCE, digest, read_json
from vivit_tackle import InputError, load_model
from vivit_tackle.classifiers.model import digest_of
from vivit_tackle.models.vivit import Architecture
from vivit_tackle.video.window import Window
from vivit_tackle.weights import conversion, initial

EXPECTED = np.load(REFERENCE / "expected.npz")
SCENIC = (REFERENCE / "scenic" / "checkpoint").read_bytes()
CONFIG = read_json(REFERENCE / "hub_safetensors" / "config.json")
TENSORS = load_file(REFERENCE / "hub_safetensors" / "model.safetensors")


def assert_is_the_reference(model):
    logits = model.logits(EXPECTED["clips"])
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, EXPECTED["logits"], atol=1e-4)


def hub_folder(path, config=CONFIG, tensors=TENSORS):
    path.mkdir(exist_ok=True)
    (path / "config.json").write_text(json.dumps(config))
    save_file({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}, path / "model.safetensors")
    return path


@pytest.mark.parametrize("source", ["scenic/checkpoint", "hub_bin", "hub_safetensors", "hub_new_names"])
def test_each_format_gives_scenics_logits_before_and_after_convert(source, tmp_path, succeeds):
    assert_is_the_reference(load_model(REFERENCE / source))
    succeeds("convert", f"--checkpoint={REFERENCE / source}", f"--out={tmp_path / 'ours'}")
    assert_is_the_reference(load_model((tmp_path / "ours").rename(tmp_path / "moved")))


def test_scenic_weights_may_be_under_params(tmp_path):
    state = {"params": serialization.msgpack_restore(SCENIC)["optimizer"]["target"], "opt_state": {"count": 3}}
    (tmp_path / "file").write_bytes(serialization.msgpack_serialize(state))
    assert_is_the_reference(load_model(tmp_path / "file"))


def test_every_format_of_the_same_weights_has_one_digest():
    formats = ("scenic", "hub_bin", "hub_safetensors", "hub_new_names")
    assert len({digest(REFERENCE / name) for name in formats}) == 1


@pytest.mark.parametrize("clip", [{"video_size": [32, 224, 224]}, {"num_frames": 32, "image_size": 224}, {}])
def test_both_real_key_lists_map_onto_vivit_b(clip):
    def empty(name):
        return {key: np.broadcast_to(np.float32(0), shape) for key, shape in read_json(REFERENCE / name).items()}

    scenic = conversion.from_scenic(traverse_util.unflatten_dict(empty("vivit_b_scenic_keys.json"), sep="/"))
    # The Hub's copy was converted under VivitConfig's defaults. It spells its class as transformers no longer does.
    config = {"model_type": "vivit", "architectures": ["ViViTForVideoClassification"], "hidden_act": "gelu_fast"}
    hub = conversion.from_hub(config | {"layer_norm_eps": 1e-6} | clip, empty("vivit_b_hub_keys.json"), {})
    for model in (scenic, hub):
        assert model.architecture == Architecture()
        assert sum(tensor.size for tensor in traverse_util.flatten_dict(model.params).values()) == 88_954_000


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (TENSORS | {"vivit.extra.weight": np.zeros(3, np.float32)}, "left over: vivit.extra.weight"),
        (TENSORS | {"head.bias": TENSORS["classifier.bias"]}, "left over"),
        ({k: v for k, v in TENSORS.items() if k != "vivit.layernorm.bias"}, "missing: Transformer/encoder_norm/bias"),
        (TENSORS | {"classifier.bias": np.zeros(7, np.float32)}, "wrong shape: output_projection/bias"),
    ],
)
def test_every_tensor_is_accounted_for(tensors, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_model(hub_folder(tmp_path, tensors=tensors))


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    shutil.copy(REFERENCE / "hub_bin" / "config.json", tmp_path)
    with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"weight": Trap()}))
    with pytest.raises(InputError, match=r"mkdir, which was refused"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["scenic/checkpoint", "hub_bin/pytorch_model.bin", "hub_new_names/model.safetensors"])
def test_a_cut_file_is_refused_by_name(file, tmp_path):
    shutil.copytree(REFERENCE, tmp_path / "copy")
    os.truncate(tmp_path / "copy" / file, 200_000)
    with pytest.raises(InputError, match=file):
        load_model((tmp_path / "copy" / file).parent)


def test_a_cut_or_later_model_folder_is_refused(tmp_path, succeeds):
    succeeds("convert", f"--checkpoint={REFERENCE / 'hub_bin'}", f"--out={tmp_path}")
    os.truncate(max((tmp_path / "weights").rglob("*"), key=lambda path: path.stat().st_size), 100)
    with pytest.raises(InputError, match="cut short or damaged"):
        load_model(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        load_model(tmp_path)


def test_safetensors_in_bfloat16_are_read(tmp_path):
    rounded = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in TENSORS.items()}
    widened = {name: tensor.astype(np.float32) for name, tensor in rounded.items()}
    assert digest(hub_folder(tmp_path / "a", tensors=rounded)) == digest(hub_folder(tmp_path / "b", tensors=widened))


def test_convert_overwrites_nothing(tmp_path, fails):
    (tmp_path / "notes.txt").write_text("mine")
    assert "already exists" in fails("convert", f"--checkpoint={REFERENCE / 'hub_bin'}", f"--out={tmp_path}")


class TestImageModels:
    """The reference model, cut down to one frame, stands in for an image ViT."""

    PATCHES = "vivit.embeddings.patch_embeddings.projection"
    POSITIONS = "vivit.embeddings.position_embeddings"

    def image_tensors(self):
        kernel, positions = TENSORS[f"{self.PATCHES}.weight"], TENSORS[self.POSITIONS]
        return TENSORS | {f"{self.PATCHES}.weight": kernel[:, :, 0], self.POSITIONS: positions[:, :10]}

    def test_the_kernel_sits_on_the_second_frame_and_takes_the_models_own_scaling(self):
        tensors, mean, std = self.image_tensors(), np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
        config = {"model_type": "vit", "num_attention_heads": 2}
        model = conversion.from_hub(config, tensors, {"image_mean": mean.tolist(), "image_std": std.tolist()})
        assert (model.architecture.activation, model.architecture.epsilon) == ("gelu_erf", 1e-12)

        tubelet, embedding = EXPECTED["clips"][0, :2, :16, :16], model.params["embedding"]
        ours = np.einsum("thwc,thwcd->d", tubelet / 127.5 - 1, embedding["kernel"]) + embedding["bias"]
        theirs = np.einsum("hwc,dchw->d", (tubelet[1] / 255 - mean) / std, tensors[f"{self.PATCHES}.weight"])
        np.testing.assert_allclose(ours, theirs + tensors[f"{self.PATCHES}.bias"], atol=1e-4)

    def test_timms_names_give_the_same_model(self, monkeypatch):
        monkeypatch.setitem(conversion._TIMM_HEADS, "tiny", 2)
        tensors = self.image_tensors()
        renames = {
            self.PATCHES: "patch_embed.proj",
            self.POSITIONS: "pos_embed",
            "vivit.embeddings.": "",
            "vivit.encoder.layer": "blocks",
            "attention.output.dense": "attn.proj",
            "intermediate.dense": "mlp.fc1",
            "output.dense": "mlp.fc2",
            "layernorm_before": "norm1",
            "layernorm_after": "norm2",
            "vivit.layernorm": "norm",
            "classifier": "head",
            "attention.attention.query": "attn.qkv",
        }
        timm = {}
        for name, tensor in tensors.items():
            if "query" in name:
                tensor = np.concatenate([tensors[name.replace("query", part)] for part in ("query", "key", "value")])
            if not re.search("key|value", name):
                timm[re.sub("|".join(map(re.escape, renames)), lambda match: renames[match[0]], name)] = tensor
        expected = conversion.from_hub({"model_type": "vit", "num_attention_heads": 2}, tensors, {})
        assert digest_of(conversion.from_hub({"architecture": "vit_tiny_patch16_224"}, timm, {}).params) == digest_of(
            expected.params
        )

        headless = {name: tensor for name, tensor in timm.items() if not name.startswith("head.")}
        model = conversion.from_hub({"architecture": "vit_tiny_patch16_224", "num_classes": 0}, headless, {})
        assert digest_of(model.params) == digest_of(without_head(expected.params))


def test_positions_are_resized_along_time_rows_and_columns():
    places = np.stack(np.meshgrid(*map(np.arange, (16, 14, 14)), indexing="ij"), axis=-1).reshape(1, -1, 3)
    positions = np.concatenate([np.full((1, 1, 3), -7), places], axis=1).astype(np.float32)
    resized = initial.resize_positions(positions, (16, 14, 14), (4, 7, 7))
    assert resized[0, 0].tolist() == [-7, -7, -7]
    np.testing.assert_allclose(resized[0, 1:].reshape(4, 7, 7, 3)[1, 2, 5], [5.5, 4.5, 10.5], atol=0.5)


def test_an_images_positions_repeat_over_time():
    positions = np.random.default_rng(0).standard_normal((1, 10, 4), np.float32)
    resized = initial.resize_positions(positions, (1, 3, 3), (4, 3, 3))
    np.testing.assert_allclose(resized[0, 1:], np.tile(positions[0, 1:], (4, 1)), atol=1e-6)


def test_a_trial_starts_from_the_sources_body_under_a_new_head():
    source = load_model(REFERENCE / "scenic")
    params = initial.from_model(source, Window(frames=4, size=48)).params(np.random.default_rng(0))
    assert params.pop("output_projection")["kernel"].shape == (32, 2)
    for name, tensor in traverse_util.flatten_dict(params).items():
        np.testing.assert_array_equal(tensor, traverse_util.flatten_dict(source.members[0].params)[name])
    with pytest.raises(InputError, match="do not say how their 18 tubelets lie"):
        initial.from_model(source, Window(frames=8, size=48))


def without_head(tensors):
    return {name: tensor for name, tensor in tensors.items() if not re.match("classifier|output_projection", name)}


POOLER = {"pooler.dense.weight": np.ones((32, 32), np.float32), "pooler.dense.bias": np.ones(32, np.float32)}
BARE = {name.removeprefix("vivit."): tensor for name, tensor in without_head(TENSORS).items()}


class TestWeightsWithNoHead:
    @pytest.fixture(params=["hub", "hub with a pooler", "scenic", "scenic with pre_logits"])
    def source(self, request, tmp_path):
        if request.param.startswith("hub"):
            return hub_folder(tmp_path / "hub", tensors=BARE | (POOLER if "pooler" in request.param else {}))
        tree = without_head(serialization.msgpack_restore(SCENIC)["optimizer"]["target"])
        if "pre_logits" in request.param:
            tree["pre_logits"] = {"kernel": np.ones((32, 32), np.float32), "bias": np.ones(32, np.float32)}
        (tmp_path / "file").write_bytes(serialization.msgpack_serialize({"optimizer": {"target": tree}}))
        return tmp_path / "file"

    def test_they_give_the_same_start_and_no_logits_before_and_after_convert(self, source, tmp_path, succeeds):
        def start(model):
            return digest_of(initial.from_model(model, Window(frames=4, size=48)).params(np.random.default_rng(0)))

        assert "no head" in succeeds("convert", f"--checkpoint={source}", f"--out={tmp_path / 'ours'}")
        for model in (load_model(source), load_model(tmp_path / "ours")):
            assert start(model) == start(load_model(REFERENCE / "scenic"))
            with pytest.raises(InputError, match="no head"):
                model.logits(EXPECTED["clips"])

    def test_a_model_trained_from_them_has_a_head(self, study, tmp_path, succeeds):
        source = hub_folder(tmp_path / "hub", tensors=BARE | POOLER)
        succeeds(*study.line("train", "--fold=0", "--config.epochs=1", f"--config.init={source}"))
        assert load_model(study.workdir / "run_15" / "fold_0").logits(EXPECTED["clips"][:1]).shape == (1, 2)

    @pytest.mark.parametrize(
        ("tensors", "message"),
        [
            (TENSORS | POOLER, "left over: pooler"),
            (BARE | {"classifier.bias": TENSORS["classifier.bias"]}, "no output_projection/kernel"),
            (BARE | {"fc.weight": TENSORS["classifier.weight"]}, "left over: fc.weight"),
        ],
    )
    def test_a_head_that_is_not_understood_is_not_dropped(self, tensors, message, tmp_path):
        with pytest.raises(InputError, match=message):
            load_model(hub_folder(tmp_path, tensors=tensors))


@pytest.mark.parametrize("has_classifier", [False, True])
def test_dinov2_with_transformers_5_names_gives_the_same_encoder(has_classifier, tmp_path):
    tensors = {}
    for name, tensor in load_file(DATA / "dinov2" / "model.safetensors").items():
        new_name = re.sub(r"attention\.attention\.([qkv])\w+", r"attention.\1_proj", name)
        tensors[new_name.replace("attention.output.dense", "attention.o_proj")] = tensor
    assert "encoder.layer.0.attention.o_proj.weight" in tensors
    if has_classifier:
        head = {"classifier.weight": np.ones((2, 32), np.float32), "classifier.bias": np.ones(2, np.float32)}
        tensors = {f"dinov2.{name}": tensor for name, tensor in tensors.items()} | head
    assert digest(hub_folder(tmp_path, read_json(DATA / "dinov2" / "config.json"), tensors)) == digest(DATA / "dinov2")
