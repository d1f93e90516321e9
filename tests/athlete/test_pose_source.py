"""The pose network is fetched once and checked, or read from the user's file. pip sees only a directory or loopback."""

import hashlib
import os
import zipfile

import flask
import pytest

from benchmarks.weight_hosts import hosting
from tests.driving import free_port
from tests.posing import OUTPUTS, blind_network
from vivit_tackle import InputError
from vivit_tackle.weights import pose


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Puts a network into the makers' wheel, in a folder that stands for the package index."""
    wheel = tmp_path / "index" / "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl"
    wheel.parent.mkdir()
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheel.parent, "XDG_CACHE_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(pose, "DIGEST", hashlib.sha256(blind_network()).hexdigest())

    def publish(content):
        with zipfile.ZipFile(wheel, "w") as files:
            files.writestr("mediapipe/modules/pose_landmark/pose_landmark_full.tflite", content)
            files.writestr("mediapipe-0.10.21.dist-info/METADATA", "Name: mediapipe\nVersion: 0.10.21\n")
            files.writestr("mediapipe-0.10.21.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        return wheel

    return publish


def test_it_is_fetched_once_and_again_only_if_the_copy_changes(index, tmp_path):
    wheel = index(blind_network())
    assert pose.load_pose("mediapipe").content == blind_network()
    wheel.unlink()
    assert pose.load_pose("mediapipe").content == blind_network()
    [copy] = tmp_path.rglob("*.tflite")
    copy.write_bytes(blind_network(name="changed"))
    with pytest.raises(InputError, match=r"cannot be had.*pip download.*pose_init"):
        pose.load_pose("mediapipe")


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("index port closed", "the connection failed"),
        ("wheel port closed", "the connection failed"),
        ("HTTP 403", r"the connection failed \(.*403"),
        ("HTTP 404", "the package index does not list mediapipe"),
    ],
)
def test_a_failed_download_names_its_cause(failure, expected, index, tmp_path, monkeypatch):
    closed_url = f"http://127.0.0.1:{free_port()}"
    responses = {
        "wheel port closed": flask.Response(f'<a href="{closed_url}/{index(b"").name}">wheel</a>'),
        "HTTP 403": flask.Response(status=403),
        "HTTP 404": flask.Response(status=404),
    }
    for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with hosting(tmp_path) as host:
        host.fault = lambda _: responses[failure]
        monkeypatch.setenv("PIP_INDEX_URL", host.address if failure in responses else closed_url)
        with pytest.raises(InputError, match=f"cannot be had: {expected}.*pose_init"):
            pose.load_pose("mediapipe")


def test_another_network_under_the_makers_name_is_never_used(index, tmp_path):
    index(blind_network(name="other"))
    with pytest.raises(InputError, match="another SHA-256"):
        pose.load_pose("mediapipe")
    assert not list(tmp_path.rglob("*.tflite"))


def test_a_file_a_bundle_and_a_wheel_give_the_same_network(index, blind, tmp_path, capfd):
    with zipfile.ZipFile(tmp_path / "pose.task", "w") as bundle:
        bundle.writestr("pose_detector.tflite", b"another")
        bundle.write(blind, "pose_landmarks_detector.tflite")
    sources = blind, tmp_path / "pose.task", index(blind_network())
    assert {pose.load_pose(str(source)).digest for source in sources} == {pose.DIGEST}
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("content", [b"", b"<html>", blind_network()[:300], blind_network(OUTPUTS[:2])], ids=len)
def test_any_other_file_is_refused(content, tmp_path):
    (tmp_path / "pose.tflite").write_bytes(content)
    with pytest.raises(InputError, match="is not BlazePose's landmark network"):
        pose.load_pose(str(tmp_path / "pose.tflite"))


def test_the_download_imports_nothing_from_the_current_directory(index, tmp_path, monkeypatch):
    index(blind_network())
    (tmp_path / "pip.py").write_text("open('executed', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    assert pose.load_pose("mediapipe").content == blind_network()
    assert not (tmp_path / "executed").exists()
