"""A rerun, or a grown folder, costs only what is new."""

import collections
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import vivit_tackle
from tests.driving import DATA, read_csv, write_csv
from vivit_tackle import kept
from vivit_tackle.finder import fitting
from vivit_tackle.video.video import Video

STORED = DATA / "stored"
MODEL, FINDER = STORED / "work" / "run_15" / "fold_0", STORED / "work" / "finder"
QUICK = {"config": "finder:tiny", "overrides": {"num_folds": 2, "epochs": 1, "views": 2}}
NAMES = sorted(path.name for path in (STORED / "videos").iterdir())


@pytest.fixture
def decoded(monkeypatch):
    """The videos that have been decoded. Any in `decoded.stops` is interrupted once."""

    class Names(set):
        stops = ()

    names, decode = Names(), Video.decode

    def noting(video, numbers):
        if video.path.name in names.stops:
            names.stops = ()
            raise KeyboardInterrupt
        names.add(video.path.name)
        return decode(video, numbers)

    monkeypatch.setattr(Video, "decode", noting)
    return names


@pytest.mark.parametrize("command", ["predict", "locate"])
def test_a_stopped_search_goes_on_and_videos_are_known_by_their_bytes(command, decoded, tmp_path, monkeypatch):
    videos = shutil.copytree(STORED / "videos", tmp_path / "videos")
    flags = {"finder": FINDER, "videos": videos, "out": tmp_path / "out.csv"}
    flags |= {"checkpoint": MODEL, "explain": True} if command == "predict" else {}

    def run(**more):
        decoded.clear()
        return getattr(vivit_tackle, command)(**flags | more)

    decoded.stops = NAMES[-1:]
    with pytest.raises(KeyboardInterrupt):
        run()
    resumed = run()
    assert decoded == {NAMES[-1]}
    assert (run(), decoded) == (resumed, set())
    with monkeypatch.context() as fresh:
        fresh.setenv(kept.FOLDER_VARIABLE, str(tmp_path / "empty"))
        assert (run(), decoded) == (resumed, set(NAMES))

    (videos / NAMES[0]).rename(videos / "renamed.mp4")
    shutil.copy(DATA / "numbered" / "plain.mp4", videos / NAMES[1])
    assert "renamed.mp4" in {tackle.filename for tackle in run(**{"explain": False} if command == "predict" else {})}
    assert decoded == {NAMES[1]}
    run(videos=videos / NAMES[2], capture_fps=60)
    assert decoded == {NAMES[2]}


def test_another_model_or_finder_gets_nothing_of_the_firsts(demo):
    video = demo / "today" / "clip_12.mp4"
    models = [MODEL, DATA / "stored_2" / "work" / "run_15" / "fold_0", demo / "run_15"]
    assert len({vivit_tackle.predict(checkpoint=each, finder=demo, videos=video)[0].prob_risky for each in models}) == 3
    assert len({vivit_tackle.locate(finder=each, videos=video)[0].confidence for each in (demo, FINDER)}) == 2


def test_train_finder_keeps_each_videos_motion_and_each_folds_head(decoded, tmp_path, monkeypatch):
    rows, fits, fit = read_csv(STORED / "labels.csv"), [], fitting.fit_head

    def stopping_once(*arguments):
        fits.append(arguments[-1])
        if fits == [0, 1]:
            raise KeyboardInterrupt
        return fit(*arguments)

    def run(rows, folder):
        decoded.clear()
        write_csv(tmp_path / "labels.csv", rows)
        data = {"labels": tmp_path / "labels.csv", "videos": STORED / "videos", "workdir": tmp_path / folder}
        return vivit_tackle.train_finder(**QUICK, **data)

    monkeypatch.setattr(fitting, "fit_head", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        run(rows[1:], "first")
    run(rows[1:], "first")
    assert (decoded, fits) == (set(), [0, 1, 1])
    grown = run(rows, "grown")
    assert decoded == {rows[0]["clip_filename"]}
    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path / "empty"))
    assert run(rows, "fresh") == grown


def test_a_cache_that_is_spoilt_or_cannot_be_written_costs_only_time(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path))
    assert (kept.keep((1,), lambda: "first"), kept.keep((1,), lambda: "second")) == ("first", "first")
    [stored] = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:5])
    assert kept.keep((1,), lambda: "third") == "third"
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv(kept.FOLDER_VARIABLE, "/proc/self/results")
    assert kept.keep((1,), lambda: "fourth") == "fourth"
    assert "cannot be written" in capsys.readouterr().err


def test_the_oldest_results_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv(kept.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(kept, "_MOST_BYTES", 2 * kept._LEAST_ENTRY)
    names = ["notes.txt", *(digit * 64 for digit in "abc")]
    for age, name in enumerate(names):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (age, age))
    kept.keep((), list)
    assert [(tmp_path / name).exists() for name in names] == [True, False, True, True]


@pytest.mark.parametrize("command", ["predict", "locate", "train-finder", "prepare"])
def test_a_full_disk_is_noticed_before_the_work(command, decoded, tmp_path, monkeypatch, fails):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(5000))
    training = [f"--labels={STORED}/labels.csv", f"--workdir={tmp_path}", "--config.num_folds=2"]
    flags = {
        "predict": [f"--checkpoint={MODEL}", f"--finder={FINDER}", f"--out={tmp_path}/a.csv"],
        "locate": [f"--finder={FINDER}", f"--out={tmp_path}/a.csv"],
        "train-finder": ["--config=finder:tiny", *training],
        "prepare": ["--config=run_15:tiny", *training],
    }
    assert "Free some space" in fails(command, f"--videos={STORED}/videos", *flags[command])
    assert not decoded


def test_ctrl_c_during_a_compilation_ends_with_one_line(tmp_path, monkeypatch):
    for name in ("XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR"):  # so that it compiles, and for long enough
        monkeypatch.delenv(name)
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    code = """if True:
        import signal
        signal.signal(2, signal.default_int_handler)
        from jax._src import compiler
        own = compiler.backend_compile_and_load
        compiler.backend_compile_and_load = lambda *a, **k: print("compiling", flush=True) or own(*a, **k)
        from vivit_tackle.cli import main
        main.main()"""
    line = ["train-finder", "--config=finder:tiny", "--config.num_folds=2", f"--workdir={tmp_path}"]
    line += [f"--labels={STORED}/labels.csv", f"--videos={STORED}/videos"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *line], **pipes) as process:
        compilations = (line for line in process.stdout if line == "compiling\n")
        for _ in range(3):  # the first two only make a random key
            next(compilations)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        [said] = process.stderr.read().splitlines()
    assert (process.returncode, said[:8]) == (130, "Stopped.")


def test_a_rerun_opens_no_marked_video_and_a_broken_one_is_told_once(tmp_path, monkeypatch):
    shutil.copy(STORED / "videos" / NAMES[0], tmp_path / "a.mp4")
    (tmp_path / "broken.mp4").write_text("no video")
    (tmp_path / "labels.csv").write_text("video,fpoc_frame\na.mp4,20\nbroken.mp4,20\n")
    flags = {"checkpoint": MODEL, "videos": tmp_path, "labels": tmp_path / "labels.csv"}
    ranked = vivit_tackle.predict(**flags, finder=FINDER)
    assert [(each.filename, each.contact_frame) for each in ranked if each.error] == [("broken.mp4", 20)]
    opened, timeline = set(), Video.timeline.func
    monkeypatch.setattr(Video, "timeline", property(lambda video: opened.add(video.path.name) or timeline(video)))
    vivit_tackle.predict(**flags)
    assert opened == {"broken.mp4"}
