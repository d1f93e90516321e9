"""Finds the pose network: in its makers' package, which is fetched once, or in a file that the user gives."""

import hashlib
import io
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import platformdirs

from vivit_tackle import locks, storage
from vivit_tackle.athlete.pose import PoseNetwork
from vivit_tackle.config.settings import MAKERS_POSE
from vivit_tackle.errors import InputError, setting
from vivit_tackle.progress import log
from vivit_tackle.storage import as_path
from vivit_tackle.weights.download import CONNECTION_HINT

PACKAGE = "mediapipe==0.10.21"  # later ones hold no weights
DIGEST = "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
_NAMES = ("pose_landmark_full.tflite", "pose_landmarks_detector.tflite")  # in a wheel, and in a .task bundle
# Without -P, Python would import from the current directory, which may be someone else's library.
_PIP = (sys.executable, "-P", "-m", "pip")
# Every machine takes this one wheel, which is only unzipped. It could not be installed beside this JAX and NumPy.
_WHEEL = ("--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11")
# pip skips an index that it cannot reach and ends with "No matching distribution". Only its -vv log has the cause.
_PIP_NETWORK_ERROR = re.compile(
    r"Could not fetch URL (?!.* 404 Client Error)(?P<index>.*) - skipping"
    r"|(?P<wheel>connection-(?:failed|timeout)|ssl-verification-failed|incomplete-download|HTTP error \d+"
    r"|too many \d+ error responses)"
)
_STORED = "pose.tflite"
_MOST_BYTES = 2**28


def load_pose(source: str) -> PoseNetwork:
    """Reads what the setting `pose_init` names."""
    if source == MAKERS_POSE:
        return cached() or _fetched()
    path = as_path(source)
    if not path.is_file():
        raise InputError(f"{setting('pose_init', source)}: there is no such file.")
    try:
        network = PoseNetwork(_content(path))
        network.check()
    except PermissionError:
        raise
    except Exception as error:  # a file of another kind can raise nearly anything
        raise InputError(
            f"{path} is not BlazePose's landmark network ({error}). Give {setting('pose_init')} a {_NAMES[0]}, or the "
            "pose_landmarker .task bundle or mediapipe wheel that holds one."
        ) from error
    return network


def store(network: PoseNetwork, folder: Path) -> str:
    """A model or a finder keeps its own copy, and so needs no download. Gives the digest for its record."""
    storage.write_bytes(folder / _STORED, network.content)
    return network.digest


def stored(folder: Path, digest: str | None) -> PoseNetwork:
    network = PoseNetwork((folder / _STORED).read_bytes()) if (folder / _STORED).is_file() else None
    if network is None or network.digest != digest:
        raise InputError(f"{folder / _STORED} is missing or has changed. Copy the folder again.")
    return network


def cached() -> PoseNetwork | None:
    """The makers' network, if it has been fetched and is unchanged."""
    network = PoseNetwork(_cache_path().read_bytes()) if _cache_path().exists() else None
    return network if network and network.digest == DIGEST else None


def _fetched() -> PoseNetwork:
    """pip fetches it, since pip knows this machine's index, proxy and certificates."""
    _cache_path().parent.mkdir(parents=True, exist_ok=True)
    with locks.hold_across_hosts(_cache_path().with_name("lock")), tempfile.TemporaryDirectory() as folder:
        if network := cached():  # another process has fetched it meanwhile
            return network
        log.info("Fetching the pose network, once, from its makers' package %s (36 MB).", PACKAGE)
        line = [*_PIP, "download", "-vv", "--no-input", "--retries=2", *_WHEEL, "-d", folder, PACKAGE]
        pip = subprocess.run(line, capture_output=True, text=True, errors="replace")
        content = b"".join(map(_content, Path(folder).glob("*.whl")))
        if hashlib.sha256(content).hexdigest() != DIGEST:
            raise InputError(
                f"The pose network cannot be had: {_describe_failure(pip)} To work offline, run `pip download "
                f"{' '.join(_WHEEL)} {PACKAGE}` on another machine, copy that file here and give "
                f"{setting('pose_init', './FILE')}."
            )
        storage.write_bytes(_cache_path(), content)
    return PoseNetwork(content)


def _describe_failure(pip: subprocess.CompletedProcess[str]) -> str:
    """Explains why `pip download` did not produce the expected wheel."""
    if pip.returncode == 0:
        return "what came has another SHA-256."
    if match := _PIP_NETWORK_ERROR.search(pip.stdout + pip.stderr):
        return f"the connection failed ({match['index'] or match['wheel']}). {CONNECTION_HINT}"
    if "No matching distribution" in pip.stderr:
        return f"the package index does not list {PACKAGE}. Set PIP_INDEX_URL to an index that does."
    return f"pip failed ({pip.stderr.strip().rpartition('\n')[2]})."


def _content(path: Path) -> bytes:
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"it is over {_MOST_BYTES // 2**20} MB")
    content = path.read_bytes()
    if content[4:8] == b"TFL3":  # such a file may end in a zip of its own, of its metadata
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as bundle:
        members = [each for each in bundle.infolist() if each.filename.endswith(_NAMES)]
        return bundle.read(members[0]) if members and members[0].file_size <= _MOST_BYTES else b""


def _cache_path() -> Path:
    return platformdirs.user_cache_path("vivit-tackle") / "weights" / "pose" / _NAMES[0]
