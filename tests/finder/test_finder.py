import itertools
import re
import shutil

import av
import jax
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from tests.driving import read_csv, read_json, remade, write_csv
from vivit_tackle import InputError, read_labels
from vivit_tackle.demo import drills
from vivit_tackle.finder import accuracy, fitting, peaks
from vivit_tackle.finder.model import Finder, load_finder
from vivit_tackle.finder.search import search_video
from vivit_tackle.models.resnet import ResNet
from vivit_tackle.video.video import Video
from vivit_tackle.video.writer import write_video
from vivit_tackle.weights import sources


@pytest.fixture(scope="module")
def finder(demo):
    return load_finder(demo / "finder")


def contacts(finder, path):
    result = search_video(finder, Video(path), path.name)
    found, fault = result.tackles, result.fault
    return [tackle.contact_frame for tackle in found], fault


def new_drill(seed, contact=50, frames=100):
    rng = np.random.default_rng([7, seed])
    return drills.render_drill(drills.Scene.random(rng), seed % 3 == 0, contact, frames, rng)


def quick(study, *more):
    paths = [f"--labels={study.labels}", f"--videos={study.videos}", f"--workdir={study.workdir}"]
    return ["train-finder", "--config=finder:tiny", "--config.num_folds=2", "--config.epochs=1", *paths, *more]


def test_the_result_is_that_of_held_out_predictions_and_beats_both_baselines(demo):
    rows, result = read_csv(demo / "finder" / "predictions.csv"), read_json(demo / "finder" / "result.json")
    errors = np.abs([int(row["pred_fpoc_frame"]) - int(row["fpoc_frame"]) for row in rows])
    assert result["finder"]["within_2"] == np.mean(errors <= 2) >= 0.95
    assert max(result[name]["within_5"] for name in ("middle_frame", "peak_of_motion")) < 0.6
    sessions = [row["session"] for row in read_csv(demo / "labels.csv")]
    assert len(set(zip(sessions, (row["fold"] for row in rows), strict=True))) == len(set(sessions))


def test_ten_new_drills_in_one_recording_are_each_found(finder, tmp_path):
    lengths = np.random.default_rng(0).integers(70, 120, 10)
    write_video(tmp_path / "joined.mp4", itertools.chain(*(new_drill(n, 45, size) for n, size in enumerate(lengths))))
    found = contacts(finder, tmp_path / "joined.mp4")[0]
    np.testing.assert_allclose(found, lengths.cumsum() - lengths + 45, atol=2)


@pytest.mark.parametrize("kind", ["still", "grainy", "shaky", "cuts", "black", "one frame"])
def test_an_idle_recording_has_no_tackle(kind, finder, tmp_path):
    rng, stills = np.random.default_rng(0), [next(new_drill(seed)) for seed in range(5)]
    pictures = {
        "still": [stills[0]] * 200,
        "grainy": (np.clip(stills[0] + rng.normal(0, 8, stills[0].shape), 0, 255).astype(np.uint8) for _ in range(200)),
        "shaky": (np.roll(stills[0], rng.integers(-2, 3, 2), (0, 1)) for _ in range(200)),
        "cuts": np.repeat(stills, 50, axis=0),
        "black": [0 * stills[0]] * 100,
        "one frame": stills[:1],
    }
    write_video(tmp_path / "idle.mp4", pictures[kind])
    assert contacts(finder, tmp_path / "idle.mp4") == ([], None)


@pytest.mark.parametrize(("contact", "frames"), [(6, 60), (300, 310), (255, 400), (12, 24)])
def test_contact_is_found_wherever_it_is_in_the_clip(contact, frames, finder, tmp_path):
    write_video(tmp_path / "drill.mp4", new_drill(1, contact, frames))
    assert contacts(finder, tmp_path / "drill.mp4")[0] == [pytest.approx(contact, abs=2)]


@pytest.mark.parametrize("rate", [24, 60, 120])
def test_any_frame_rate_will_do(rate, finder, tmp_path, ffmpeg):
    write_video(tmp_path / "drill.mp4", new_drill(2))
    [frame], _ = contacts(finder, remade(tmp_path / "other.mp4", "-r", str(rate), source=tmp_path / "drill.mp4"))
    assert frame / rate == pytest.approx(50 / 30, abs=2 / 30)


def test_a_damaged_video_is_searched_where_it_can_be_and_says_so(finder, tmp_path, ffmpeg):
    write_video(tmp_path / "two.mp4", itertools.chain(new_drill(1), new_drill(2), new_drill(3)))
    path = remade(tmp_path / "cut.mkv", "-g", "15", source=tmp_path / "two.mp4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 5])
    found, fault = contacts(finder, path)
    assert found == [pytest.approx(50, abs=2)]
    assert "were not searched" in fault

    path = remade(tmp_path / "holed.mp4", "-g", "15", source=tmp_path / "two.mp4")
    with av.open(path) as container:
        at = list(container.demux())[90].pos
    path.write_bytes(path.read_bytes()[:at] + bytes(300) + path.read_bytes()[at + 300 :])
    found, fault = contacts(finder, path)
    assert found == pytest.approx([50, 150, 250], abs=2)
    assert re.search(r"frames [89]\d to (9|10)\d were not searched", fault)


def test_locate_writes_a_sheet_to_label_and_never_replaces_one_that_was_worked_on(demo, tmp_path, succeeds, fails):
    out = tmp_path / "found.csv"
    line = ["locate", f"--finder={demo}", f"--videos={demo / 'today'}", f"--out={out}"]
    succeeds(*line)
    assert "Found 16 tackles in 14 videos" in succeeds(*line)
    assert out.read_bytes().startswith(b"\xef\xbb\xbfclip_filename,fpoc_frame,label,")
    ranked = {(row["clip_filename"], row["contact_frame"], None) for row in read_csv(demo / "ranked.csv")}
    assert {(row.filename, str(row.contact_frame or ""), row.label) for row in read_labels(out)} == ranked

    first, *rest = read_csv(out)
    for work in ({"label": "risky"}, {"fpoc_frame": "3"}, {"athlete": "Ann"}):
        write_csv(out, [first | work, *rest])
        assert "has been filled in or corrected" in fails(*line)
        assert read_csv(out)[0] == first | work


def test_train_finder_uses_unlabelled_rows_and_times_and_keeps_an_earlier_finder(study, succeeds, fails):
    def timed(row):
        return {"video": row["clip_filename"], "contact_seconds": int(row["fpoc_frame"]) / 30}

    rows = read_csv(study.labels)[:8]
    write_csv(study.labels, [*map(timed, rows), {"video": "drill_020.mp4", "contact_seconds": ""}])
    assert "1 rows have no contact yet" in succeeds(*quick(study))
    predictions = read_csv(study.workdir / "finder" / "predictions.csv")
    assert [row["fpoc_frame"] for row in predictions] == [row["fpoc_frame"] for row in rows]
    assert "already trained" in succeeds(*quick(study))
    assert "seed was 0 and is now 1" in fails(*quick(study, "--config.seed=1"))


def test_no_video_is_scored_by_a_head_that_saw_its_session(study, succeeds, monkeypatch):
    train, scores, sessions, seen, scored = fitting.fit_head, Finder.scores, {}, {}, []

    def noting_train(architecture, recordings, *more):
        head = train(architecture, recordings, *more)
        sessions.update({id(each.views[0]): each.tackles[0].session for each in recordings})
        seen[id(head)] = {each.tackles[0].session for each in recordings}
        return head

    def noting_scores(finder, motion):
        scored.extend((id(motion), seen[id(head)]) for head in finder.heads)
        return scores(finder, motion)

    monkeypatch.setattr(fitting, "fit_head", noting_train)
    monkeypatch.setattr(Finder, "scores", noting_scores)
    unchecked = {"label": "", "pred_fpoc_frame": 30, "fpoc_frame": 30}
    study.edit(lambda rows: [rows[0] | unchecked, rows[1] | {"label": "", "session": ""}, *rows[2::4]])
    printed = succeeds(*quick(study))
    assert "1 rows have the finder's own guess" in printed
    assert "1 videos have neither a label nor a session" in printed
    assert [sessions[motion_id] in training_sessions for motion_id, training_sessions in scored] == [False] * 12


def test_train_finder_lists_every_problem_before_it_trains(study, fails):
    (study.videos / "drill_002.mp4").write_text("")
    study.edit(lambda rows: [rows[0] | {"fpoc_frame": 900}, rows[1], rows[2] | {"session": ""}, *rows[3:]])
    message = fails(*quick(study))
    assert all(part in message for part in ("past the end", "row 3:", "row 4: drill_003.mp4 has no session"))
    assert not (study.workdir / "finder").exists()


def test_each_command_refuses_the_others_config(study, fails):
    assert "a classifier's config" in fails(*quick(study, "--config=run_15"))
    assert "a finder's config" in fails(*study.line("train", config="finder"))


def test_a_damaged_finder_is_refused(demo, tmp_path):
    folder = shutil.copytree(demo / "finder", tmp_path / "finder")
    largest = max((path for path in (folder / "weights").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:1000])
    with pytest.raises(InputError, match="cut short or damaged"):
        load_finder(folder)


def test_a_timm_resnet_gives_what_its_own_layers_would(tmp_path):
    rng, tensors = np.random.default_rng(0), {}

    def layer(x, conv, norm, width, kernel, stride):
        """Channels first, with the normalisation apart, as PyTorch has it."""
        weight = tensors[f"{conv}.weight"] = rng.normal(0, 0.2, (width, x.shape[1], kernel, kernel)).astype("f4")
        parts = rng.uniform(0.5, 1.5, (4, width)).astype("f4")
        names = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        tensors.update(zip(names, parts, strict=True), **{f"{norm}.num_batches_tracked": np.array(9)})
        scale, bias, mean, variance = parts[..., None, None]
        x = jax.lax.conv(x, weight, (stride, stride), [(kernel // 2, kernel // 2)] * 2)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias

    frames = rng.integers(0, 256, (2, 32, 32, 3), np.uint8)
    x = np.float32((frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    x = np.pad(np.maximum(layer(x, "conv1", "bn1", 4, 7, 2), 0), [(0, 0), (0, 0), (1, 1), (1, 1)])
    x = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2].max(axis=(4, 5))
    for block, width, stride in (("layer1.0", 4, 1), ("layer2.0", 8, 2)):
        skip = x if stride == 1 else layer(x, f"{block}.downsample.0", f"{block}.downsample.1", width, 1, stride)
        inner = np.maximum(layer(x, f"{block}.conv1", f"{block}.bn1", width, 3, stride), 0)
        x = np.maximum(skip + layer(inner, f"{block}.conv2", f"{block}.bn2", width, 3, 1), 0)

    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    shapes = jax.eval_shape(ResNet((4, 8), 1).init, jax.random.key(0), frames)["params"]
    ours = ResNet((4, 8), 1).apply({"params": sources.load_resnet(str(tmp_path), shapes)}, frames)[-1]
    np.testing.assert_allclose(ours.transpose(0, 3, 1, 2), x, rtol=1e-4, atol=1e-4)


@given(st.floats(0, 199))
def test_a_peak_is_placed_between_moments(centre):
    places, _ = peaks.find(np.exp(-0.5 * ((np.arange(200) - centre) / 1.5) ** 2))
    assert places[0] == pytest.approx(centre, abs=0.1 if 1 < centre < 198 else 0.6)


def test_the_cut_off_lies_in_the_gap_with_room_for_a_new_day():
    assert 0.3 <= peaks.cut_off(true=[0.62, 0.9], false=[0.01, 0.18]) <= 0.4
    # One high false peak, such as a tackle that nobody marked, does not push it up against the true ones.
    assert peaks.cut_off(true=[0.9] * 40, false=[0.05] * 40 + [0.8]) < 0.55


def test_a_contact_that_is_not_found_counts_in_all_but_the_mean():
    shares = {"within_1": 0.2, "within_2": 0.4, "within_5": 0.4, "within_10": 0.6, "within_20": 0.8}
    assert accuracy.of_errors([0, -2.002, 6, 20, np.inf]) == shares | {"median_error": 6, "mean_error": 7}
    assert accuracy.of_errors([np.inf])["mean_error"] is None
