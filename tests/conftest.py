"""Fixtures that many tests share. Training happens in this process where it can, to reuse compiled steps."""

import os
import shutil
import subprocess
import uuid
from unittest import mock

import hypothesis
import jax
import pytest

from tests import reviewing
from tests.driving import PROGRAM, SHARED, Study
from tests.posing import blind_network
from vivit_tackle import kept
from vivit_tackle.cli import main
from vivit_tackle.demo import drills
from vivit_tackle.weights import pose

# Workers and subprocesses inherit these. The models here are so small that to optimise their machine code takes longer
# than to run it, and with several workers a BLAS thread that spins only takes another's core.
os.environ |= {"XLA_FLAGS": "--xla_backend_optimization_level=0", "OPENBLAS_NUM_THREADS": "1"}
# The page's worker has a niceness of 7. At the default of 0, the other tests would starve it for minutes.
os.nice(max(6 - os.nice(0), 0))
# So that every test in this process also exercises the split over devices. Subprocesses have one.
jax.config.update("jax_num_cpu_devices", 2)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all the tests of the demo's folder, and one each file's others, so a fixture is built once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _compile_cache(tmp_path_factory, worker_id):
    """All workers and subprocesses share what they compile, and leave the user's own cache alone."""
    own = tmp_path_factory.getbasetemp()
    folder = str((own if worker_id == "master" else own.parent) / "compiled")
    for name, value in (("jax_compilation_cache_dir", folder), ("jax_persistent_cache_min_compile_time_secs", 0)):
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="session", autouse=True)
def _results_of_fixtures(tmp_path_factory):
    os.environ[kept.FOLDER_VARIABLE] = str(tmp_path_factory.mktemp("results"))


@pytest.fixture(autouse=True)
def _own_results(tmp_path_factory, monkeypatch):
    """No test gets another's kept results."""
    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path_factory.getbasetemp() / "results" / uuid.uuid4().hex))


@pytest.fixture(autouse=True)
def _libraries_closed():
    yield
    reviewing.stop_all()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the outside data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")


@pytest.fixture(scope="session")
def pose_network():
    return pose.cached() or pytest.skip("needs the pose network, which any run with crop=athlete fetches")


@pytest.fixture(scope="session")
def blind(tmp_path_factory):
    """The file of a pose network that never sees anyone."""
    path = tmp_path_factory.mktemp("pose") / "blind.tflite"
    path.write_bytes(blind_network())
    return path


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """48 drills from 8 sessions."""
    folder = tmp_path_factory.mktemp("drills")
    with mock.patch.multiple(drills, SESSIONS=8, CLIPS_A_SESSION=6):
        drills.write_drills(folder / "videos", folder / "labels.csv")
    return folder


@pytest.fixture
def study(rendered, tmp_path):
    """A copy of the drills that a test may change, with no work folder yet."""
    shutil.copytree(rendered, tmp_path / "in")
    return Study(tmp_path / "in", tmp_path / "out")


@pytest.fixture(scope="session")
def trained(rendered, tmp_path_factory):
    """run_15 on all its folds. Tests only read it."""
    study = Study(rendered, tmp_path_factory.mktemp("trained"))
    assert main.run(study.line("train")) == 0
    return study


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder, with its trained run, finder and ranked list. Tests only read it.

    It takes thousands of steps, so it runs as a user's does: optimised, and on one device.
    """
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([*PROGRAM, "demo", f"--workdir={folder}"], env=os.environ | {"XLA_FLAGS": ""}, check=True)
    return folder


@pytest.fixture
def retrained(trained, study):
    """A moved copy of `trained` and of its inputs, to change."""
    shutil.copytree(trained.workdir, study.workdir)
    return study


@pytest.fixture
def succeeds(capsys):
    def run(*arguments):
        status, printed = main.run([str(argument) for argument in arguments]), capsys.readouterr()
        assert status == 0, printed.err
        return printed.out + printed.err

    return run


@pytest.fixture
def fails(capsys):
    def run(*arguments):
        status, printed = main.run([str(argument) for argument in arguments]), capsys.readouterr()
        assert status == 1
        assert "Traceback" not in printed.err
        return printed.err

    return run
