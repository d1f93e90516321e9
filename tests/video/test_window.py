import shutil

import numpy as np
import pytest

from tests.driving import NUMBERED, Study, numbers, read_csv, remade, settings, write_csv
from vivit_tackle import InputError, load_model, read_window
from vivit_tackle.cli import main
from vivit_tackle.data import preview
from vivit_tackle.data.dataset import Dataset
from vivit_tackle.scoring import metrics
from vivit_tackle.video.explanation import read_overlay
from vivit_tackle.video.video import Video
from vivit_tackle.video.window import Window

PLAIN = NUMBERED / "plain.mp4"
STUDY = """from vivit_tackle.configs import base
def get_config(preset):
    return base.study(preset, {"usual": {}, "early": {"before_contact": 26}})
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Two runs of one work folder, on a video whose frames show their numbers. With 26, the picks differ too."""
    folder = tmp_path_factory.mktemp("before_contact")
    study = Study(folder, folder / "out")
    study.videos.mkdir()
    shutil.copy(PLAIN, study.videos)
    rows = [{"video": "plain.mp4", "label": n % 2, "fpoc_frame": 30 + 9 * n, "athlete": n} for n in range(12)]
    write_csv(study.labels, rows)
    (folder / "both.py").write_text(STUDY)
    assert main.run(study.line("sweep", "--config.split=paper", config=f"{folder / 'both.py'}:tiny")) == 0
    return study


@pytest.mark.parametrize("before", [0, 10, 23, 31])
def test_any_number_of_frames_may_lie_before_contact_and_a_smaller_window_keeps_it(before):
    full = read_window(PLAIN, 60, before_contact=before)
    assert numbers(full) == list(range(60 - before, 92 - before))
    for frames in (2, 4, 8, 16):
        window = settings(num_frames=frames, before_contact=before).window
        shown = numbers(window.reduce(full))
        assert (60 in shown, len(shown), set(np.diff(shown))) == (True, frames, {32 // frames})


def test_the_first_frame_repeats_before_the_video_starts():
    assert numbers(read_window(PLAIN, 20, before_contact=23)) == [0, 0, 0, *range(29)]


@pytest.mark.parametrize("before", [-1, 32])
def test_contact_must_be_in_the_window(before):
    with pytest.raises(InputError, match="0 to 31"):
        read_window(PLAIN, 60, before_contact=before)


def test_a_whole_clip_has_no_frames_before_contact():
    assert settings(window="whole", before_contact=23).window == Window("whole", 4, 48)


def test_jitter_moves_the_runs_own_window():
    stored = settings(before_contact=26, contact_jitter=3).stored_window
    clip = Video(PLAIN).clip(60, stored)
    for shift in (-3, 0, 3):
        assert numbers(stored.cut(clip, shift)) == [frame + shift for frame in (36, 44, 52, 60)]


def test_damage_counts_only_inside_the_runs_own_window(study, ffmpeg, fails):
    path = remade(study.videos / "cut.mkv", "-c:v", "libx264", "-g", "10", "-bf", "0")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    contact = len(Video(path)) - 12
    assert numbers(read_window(path, contact, before_contact=23))[-1] == contact + 8

    def spoil(rows):
        return [rows[0] | {"clip_filename": "cut.mkv", "fpoc_frame": contact}, rows[1] | {"label": "bad"}, *rows[2:]]

    study.edit(spoil)
    (study.inputs / "both.py").write_text(STUDY.replace('"usual": {}', '"earlier": {"before_contact": 30}'))
    assert "cut.mkv" not in fails(*study.line("prepare", config=f"{study.inputs / 'both.py'}:tiny"))
    (study.inputs / "both.py").write_text(STUDY.replace('"usual": {}', '"first": {"before_contact": 30}, "usual": {}'))
    assert fails(*study.line("prepare", config=f"{study.inputs / 'both.py'}:tiny")).count("cut.mkv is damaged") == 1


def test_each_run_has_its_own_dataset(both):
    found = {
        path.name.partition("-")[2].split("-reader")[0]: numbers(Dataset(path)[0])
        for path in both.workdir.glob("dataset/*/")
    }
    assert found == {"contact-4x48": [22, 30, 38, 46], "contact-4x48-before26": [6, 14, 22, 30]}
    assert "differ in more than augmentation: in before_contact" in (both.workdir / "report" / "index.html").read_text()


def test_a_run_is_never_overwritten_with_another_window(both, fails):
    line = both.line("train", "--config.split=paper", "--config.name=early", config="run_00:tiny")
    assert "before_contact was 26 and is now 15" in fails(*line)


def test_the_preview_boxes_contact_in_each_runs_window(both, succeeds, monkeypatch):
    draw, figures = preview.draw_strips, []
    monkeypatch.setattr(preview, "draw_strips", lambda *args: figures.append(draw(*args)) or figures[-1])
    succeeds(*both.line("prepare", "--config.split=paper", config=f"{both.inputs / 'both.py'}:tiny"))
    times = [[label.get_text() for label in axes.get_xticklabels()] for axes in figures[0].axes]
    assert list(filter(None, times)) == [
        ["-0.27 s", "contact", "+0.27 s", "+0.53 s"],
        ["-0.80 s", "-0.53 s", "-0.27 s", "contact"],
    ]
    for axes in figures[0].axes:
        frames = np.array(np.hsplit(axes.images[0].get_array(), 4))
        assert f"at frame {numbers(frames)[int(axes.patches[0].get_x())]}\n" in axes.get_ylabel()


def test_a_stored_model_is_given_its_own_window_by_every_command(both, tmp_path, succeeds):
    fold = both.workdir / "early" / "fold_0"
    recorded = np.array(both.history(run="early")[both.result(run="early")["epoch"] - 1]["validation_logits"])
    contacts = [row["contact_frame"] for row in read_csv(fold / "predictions.csv")]
    model = load_model(fold)
    clip = read_window(PLAIN, int(contacts[0]), before_contact=model.training.window.before_contact)
    np.testing.assert_allclose(model.logits(clip[None])[0], recorded[0], atol=1e-5)

    flags = [f"--checkpoint={fold}", f"--labels={both.labels}", f"--videos={both.videos}"]
    succeeds("evaluate", *flags, f"--out={tmp_path}")
    succeeds("predict", *flags, f"--out={tmp_path / 'ranked.csv'}", "--explain")
    for name in ("predictions.csv", "ranked.csv"):
        rows = {row["contact_frame"]: row for row in read_csv(tmp_path / name)}
        scores = [float(rows[contact]["prob_risky"]) for contact in contacts]
        np.testing.assert_allclose(scores, metrics.prob_risky(recorded), atol=1e-5)
    assert read_overlay(tmp_path / rows["30"]["explanation"], None, "risky").frames == list(range(4, 36))


def test_folds_of_different_windows_are_no_ensemble(both, tmp_path):
    for fold, run in enumerate(("usual", "early")):
        shutil.copytree(both.workdir / run / "fold_0", tmp_path / f"fold_{fold}")
    with pytest.raises(InputError, match="different windows"):
        load_model(tmp_path)
