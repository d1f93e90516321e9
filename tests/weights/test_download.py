"""Fetching weights, with servers on loopback in the place of the bucket and of the Hub."""

import concurrent.futures
import dataclasses
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import flask
import huggingface_hub
import jax
import numpy as np
import pytest
from flax import serialization
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file

from benchmarks.weight_hosts import environment, hosting, refusal
from tests.driving import REFERENCE, digest, free_port, read_json, settings, wait_for
from vivit_tackle import InputError, load_model
from vivit_tackle.classifiers.model import Model
from vivit_tackle.label_sources import SheetSource
from vivit_tackle.weights import conversion, download, initial, model_folder, sources
from vivit_tackle.workflows import open_study

RELEASED_URL = "https://storage.googleapis.com/scenic-bucket/vivit/kinetics_400/vivit_base_16x2_unfactorized/checkpoint"
ON_HUB = "google/vivit-b-16x2-kinetics400"
SCENIC = (REFERENCE / "scenic" / "checkpoint").read_bytes()
DIGEST = digest(REFERENCE / "scenic")
PART = 140_000  # a little over one buffer of smart_open's, and under half of either file


def page(_):
    return flask.Response("<html>Log in to the campus network</html>")


def cut(response, then=lambda: None, size=PART):
    """The connection drops part of the way, once `then` has returned."""
    body = b"".join(response.response)
    response.close()

    def parts():
        yield body[:size]
        then()

    return flask.Response(parts(), response.status, response.headers)


def no_ranges(_):
    return flask.Response(SCENIC)


def point_at(address, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    assert huggingface_hub.hf_hub_url(ON_HUB, "config.json").startswith(address)


@pytest.fixture
def bucket(tmp_path):
    with hosting(shutil.copytree(REFERENCE / "scenic", tmp_path / "bucket")) as host:
        yield host


@pytest.fixture
def hub(tmp_path):
    shutil.copytree(REFERENCE / "hub_bin", tmp_path / "hub" / ON_HUB)
    with hosting(tmp_path / "hub") as host:
        yield host


@pytest.fixture(autouse=True)
def caches(bucket, hub, tmp_path, monkeypatch):
    """Empty caches, and the stand-ins for the real hosts, in this process and in its children."""
    folder = tmp_path / "caches"
    for name, value in environment(bucket, hub, folder).items():
        monkeypatch.setenv(name, value)
    point_at(hub.address, monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", os.environ["HF_HUB_CACHE"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 2**16)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder / name)
    monkeypatch.setattr("time.sleep", lambda seconds: threading.Event().wait(min(seconds, 0.02)))
    monkeypatch.chdir(tmp_path)
    yield folder


@pytest.fixture(params=["bucket", "hub"])
def host(request, bucket):
    """Each host in turn, as the one that has the weights."""
    if request.param == "hub":
        bucket.fault = refusal(403)
    return request.getfixturevalue(request.param)


def load():
    return digest("kinetics400")


def largest(folder):
    return max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size).resolve()


def test_the_official_file_comes_first_and_is_named(bucket, hub, succeeds):
    said = succeeds("convert", "--checkpoint=kinetics400", "--out=ours")
    assert f"from the official file, {bucket.address}/checkpoint" in said
    assert "Fetching weights: 100%" in said
    assert (digest("ours"), hub.requests) == (DIGEST, [])


@pytest.mark.parametrize(
    ("fault", "cause"), [(refusal(403), "HTTP 403"), (refusal(404), "HTTP 404"), (page, "not a whole checkpoint")]
)
def test_the_hubs_copy_comes_next_without_a_retry(fault, cause, bucket, caches, succeeds):
    bucket.fault = fault
    said = succeeds("convert", "--checkpoint=kinetics400", "--out=ours")
    assert cause in said
    assert f"from {ON_HUB}" in said
    assert digest("ours") == DIGEST
    assert bucket.requests == ["HEAD checkpoint", "GET checkpoint"]
    assert {path.name for path in (caches / "vivit-tackle").rglob("*") if path.is_file()} <= {"lock"}


def test_a_cached_copy_needs_no_request(host, bucket, hub):
    load()
    bucket.fault, bucket.requests, hub.requests = None, [], []
    assert load() == DIGEST
    assert bucket.requests + hub.requests == []


def test_what_the_released_version_cached_counts(bucket, hub, caches):
    folder = caches / "vivit-tackle" / "weights" / hashlib.sha256(RELEASED_URL.encode()).hexdigest()[:16]
    shutil.copytree(REFERENCE / "scenic", folder)
    assert load() == DIGEST
    assert bucket.requests + hub.requests == []


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_above_the_poll_limit_is_clamped(variable, monkeypatch):
    monkeypatch.setattr(constants, variable, 1_500_000_000)
    assert digest(ON_HUB) == DIGEST


def test_the_hubs_cache_is_shared_with_its_own_client(bucket, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)  # the direct calls below do not go through our clamp
    for name in ("config.json", "pytorch_model.bin"):
        huggingface_hub.hf_hub_download(ON_HUB, name)
    assert (load(), digest(ON_HUB)) == (DIGEST, DIGEST)
    assert (bucket.requests, hub.starts) == ([], [0])

    shutil.rmtree(constants.HF_HUB_CACHE)
    load_model(ON_HUB)
    assert huggingface_hub.hf_hub_download(ON_HUB, "pytorch_model.bin", local_files_only=True)
    assert hub.starts == [0, 0]
    assert not huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).warnings


@pytest.fixture(params=["offline", "refused", "hanging", "503", "login page"])
def lose_network(request, bucket, hub, monkeypatch):
    """Takes the network away in one of the ways that a compute node has. Gives the cause that the Hub then gets."""
    ended = threading.Event()

    def lose():
        if request.param == "offline":
            bucket.fault = refusal(403)
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
            return "OfflineMode"
        if request.param == "refused":
            nowhere = f"http://127.0.0.1:{free_port()}"
            monkeypatch.setenv(sources.KINETICS_400_MIRROR, nowhere)
            point_at(nowhere, monkeypatch)
            return "ConnectError"
        if request.param == "hanging":
            monkeypatch.setattr(download, "_ANSWER_SECONDS", 0.05)
            monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
            bucket.fault = hub.fault = lambda response: ended.wait() and response
            monkeypatch.setattr("huggingface_hub.file_download._ETAG_RETRY_TIMEOUT", 0.05)
            return "Timeout"
        bucket.fault = hub.fault = refusal(503) if request.param == "503" else page
        return "503" if request.param == "503" else "FileMetadataError"

    yield lose
    ended.set()


def test_with_neither_one_error_has_both_causes_and_the_mend(lose_network):
    cause = lose_network()
    with pytest.raises(InputError) as raised:
        initial.load(settings("run_15").init)
    _, official, on_hub, mend = str(raised.value).splitlines()
    assert os.environ[sources.KINETICS_400_MIRROR] in official
    assert ON_HUB in on_hub
    assert cause in on_hub
    assert "vivit-tackle convert --checkpoint=kinetics400" in mend


@pytest.mark.parametrize("load_weights", [initial.load, lambda source: sources.load_resnet(source, {})])
def test_an_unreachable_hub_is_not_reported_as_a_wrong_id(load_weights, lose_network):
    cause = lose_network()
    expected = "Unset HF_HUB_OFFLINE" if cause == "OfflineMode" else "the connection failed.*Check the internet"
    with pytest.raises(InputError, match=f"{expected}.*To work offline") as raised:
        load_weights("facebook/dinov2-small")
    assert "no file or folder" not in str(raised.value)


def test_tasks_with_no_network_do_not_wait_for_one_another(bucket):
    together = threading.Barrier(3, timeout=5)
    bucket.fault = lambda _: [together.wait(), flask.Response(status=503)][1]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: load(), range(3))) == {DIGEST}
    assert not together.broken


def test_tasks_that_start_together_fetch_once(host):
    host.faults = [lambda response: [threading.Event().wait(0.5), response][1]]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: load(), range(8))) == {DIGEST}
    assert host.starts == [0]


def test_a_passing_fault_is_retried(host):
    host.faults = [refusal(503), refusal(500), refusal(502)]
    assert load() == DIGEST
    assert len(host.starts) == 4


def test_a_dropped_download_goes_on_where_it_stopped(host):
    host.faults = [cut] * 5
    assert load() == DIGEST
    assert max(host.starts) > PART


def test_a_download_that_gains_nothing_is_given_up(bucket):
    bucket.faults = [lambda response: cut(response, size=0)] * 100
    with pytest.raises(InputError, match="could not be fetched"):
        load_model(f"{bucket.address}/checkpoint")
    assert len(bucket.starts) == 6


def test_a_server_that_gives_only_whole_files(bucket):
    bucket.faults = [cut, no_ranges, no_ranges, no_ranges]
    assert digest(f"{bucket.address}/checkpoint") == DIGEST


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_later_command_goes_on_with_a_stopped_download(stop, bucket, caches):
    stopped = threading.Event()
    bucket.faults = [lambda response: cut(response, then=stopped.wait)]
    code = "import signal; from vivit_tackle.cli import main; signal.signal(2, signal.default_int_handler); main.main()"
    line = [sys.executable, "-c", code, "convert", "--checkpoint=kinetics400", "--out=ours"]
    with subprocess.Popen(line) as process:
        try:
            wait_for(lambda: bucket.starts and largest(caches).stat().st_size >= 2**17, "the first part", seconds=120)
        finally:
            process.send_signal(stop)
    stopped.set()
    assert load() == DIGEST
    assert bucket.starts[-1] == 2**17
    assert not list(caches.rglob(".partial*"))


@pytest.mark.parametrize("is_one_command", [True, False])
def test_parts_of_two_versions_are_never_joined(is_one_command, bucket, caches):
    def change():
        state = serialization.msgpack_restore(SCENIC)
        state["optimizer"]["target"] = jax.tree.map(lambda tensor: tensor + 1, state["optimizer"]["target"])
        (bucket.folder / "checkpoint").write_bytes(serialization.msgpack_serialize(state))

    bucket.fault = lambda response: flask.Response(status=403) if flask.request.method == "HEAD" else response
    bucket.faults = [lambda response: cut(response, then=change)]
    if not is_one_command:
        bucket.faults.append(refusal(403))
        with pytest.raises(InputError, match="HTTP 403"):
            load_model(f"{bucket.address}/checkpoint")
    assert digest(f"{bucket.address}/checkpoint") == digest(bucket.folder) != DIGEST
    assert not list(caches.rglob(".partial*"))


@pytest.mark.parametrize("size", [100, 400_000])
def test_an_error_page_in_the_place_of_the_hubs_weights_is_not_kept(size, hub):
    hub.faults = [lambda _: flask.Response(b"<" * size)]
    assert digest(ON_HUB) == DIGEST


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_cached_copy_is_fetched_again(damage, host, caches):
    load()
    with largest(caches).open("rb+") as file:
        file.seek(PART)
        file.truncate() if damage == "cut" else file.write(bytes(16))
    host.fault = refusal(403)
    other = {"bucket": "hub", "hub": "bucket"}[host.folder.name]
    shutil.rmtree(host.folder.with_name(other))
    with pytest.raises(InputError, match=str(caches)):
        load()
    host.fault = None
    assert (load(), load()) == (DIGEST, DIGEST)
    assert host.starts[-2:] == [0, 0]


def test_a_url_is_fetched_once_even_under_hf_hub_offline(bucket, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    bucket.fault = lambda response: flask.Response(status=403) if flask.request.method == "HEAD" else response
    assert [digest(f"{bucket.address}/checkpoint") for _ in range(2)] == [DIGEST, DIGEST]
    assert bucket.starts == [0]


def image_model(folder, config, preprocessor=None):
    tensors = load_file(REFERENCE / "hub_safetensors" / "model.safetensors")
    kernel, positions = "vivit.embeddings.patch_embeddings.projection.weight", "vivit.embeddings.position_embeddings"
    tensors |= {kernel: tensors[kernel][:, :, 0].copy(), positions: tensors[positions][:, :10].copy()}
    folder.mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    if preprocessor:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))


def test_every_kind_of_hub_model_comes_from_the_cache_with_no_network(hub, lose_network, monkeypatch):
    monkeypatch.setitem(conversion._TIMM_HEADS, "tiny", 2)
    vit = {"model_type": "vit", "num_attention_heads": 2}
    image_model(hub.folder / "a/scaled", vit, {"image_mean": 0.4, "image_std": 0.2})
    image_model(hub.folder / "a/plain", vit)
    image_model(hub.folder / "a/timm", {"architecture": "vit_tiny_patch16_224"})
    norm = {f"bn1.{part}": np.ones(2, np.float32) for part in ("weight", "bias", "running_mean", "running_var")}
    (hub.folder / "a/resnet").mkdir()
    save_file(norm | {"conv1.weight": np.ones((2, 3, 7, 7), np.float32)}, hub.folder / "a/resnet/model.safetensors")

    def load_all(folder=""):
        resnet = sources.load_resnet(f"{folder}a/resnet", {"conv1": {"bias": np.zeros(2)}})
        digests = [digest(folder + name) for name in (ON_HUB, "a/scaled", "a/plain", "a/timm")]
        return [*digests, resnet["conv1"]["kernel"].tolist()]

    expected = load_all(f"{hub.folder}/")
    assert load_all() == expected
    lose_network()
    assert load_all() == expected


def test_googles_hub_id_ignores_its_processor(bucket, hub):
    (hub.folder / ON_HUB / "preprocessor_config.json").write_text('{"image_processor_type": "VivitImageProcessor"}')
    shutil.copytree(hub.folder / ON_HUB, hub.folder / "someone/fine-tuned")
    bucket.fault = refusal(403)
    assert load() == digest(ON_HUB) == DIGEST != digest("someone/fine-tuned")


def test_a_hub_id_follows_its_main_branch(hub):
    load_model(ON_HUB)
    tensors = load_file(REFERENCE / "hub_safetensors" / "model.safetensors")
    save_file({name: tensor + 1 for name, tensor in tensors.items()}, hub.folder / ON_HUB / "model.safetensors")
    assert digest(ON_HUB) == digest(hub.folder / ON_HUB) != DIGEST


def test_a_mistyped_source_is_named(hub):
    with pytest.raises(InputError, match=r"some/model is no file or folder here.*HTTP 401"):
        load_model("some/model")
    assert len(hub.requests) == 1
    with pytest.raises(InputError, match="no/such/folder is no file or folder here"):
        sources.load_resnet("no/such/folder", {})
    with pytest.raises(InputError, match="Did you mean kinetics400"):
        load_model("kinetics-400")


def test_a_folder_named_kinetics400_is_never_taken_for_those_weights(tmp_path):
    [reference] = load_model(REFERENCE / "hub_bin").members
    other = dataclasses.replace(reference, params=jax.tree.map(np.zeros_like, reference.params))
    model_folder.save_model(Model([other]), tmp_path / "kinetics400")
    assert load() == DIGEST != digest("./kinetics400")


def test_a_study_reads_and_names_its_weights_once(study, capsys):
    runs = [settings(name=f"run_{before}", init="kinetics400", before_contact=before) for before in (15, 20)]
    opened = open_study(runs, SheetSource(study.labels, study.videos), study.workdir, None)
    assert {run.init_digest for run in opened.runs.values()} == {DIGEST}
    assert capsys.readouterr().err.count("Kinetics-400 weights") == 1


def test_a_run_from_the_old_url_goes_on_from_the_hubs_copy(study, bucket, hub, caches, succeeds, fails):
    def train(init, *more):
        return study.line("train", "--config.epochs=1", f"--config.init={init}", *more)

    succeeds(*train(RELEASED_URL, "--fold=0"))
    run = read_json(study.workdir / "run_15" / "run.json")
    assert (run["settings"]["init"], run["init_digest"], hub.requests) == (RELEASED_URL, DIGEST, [])

    shutil.rmtree(caches)
    bucket.fault = hub.fault = refusal(403)
    assert fails(*train("kinetics400")).count("HTTP 403") == 2
    hub.fault = None
    assert "already finished" in succeeds(*train(RELEASED_URL, "--fold=0"))
    said = succeeds(*train("kinetics400"))
    assert "1 of 2 trials were already finished" in said
    assert said.count("Kinetics-400 weights") == 1


def test_training_stops_when_the_weights_cannot_be_had(study, bucket, fails):
    message = fails(*study.line("train", f"--config.init={bucket.address}/elsewhere"))
    assert "HTTP 404" in message
    assert "--config.init" in message
    assert not (study.workdir / "run_15").exists()
