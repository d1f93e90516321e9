import gzip
import os
import shutil
import struct
import subprocess

import numpy as np
import pytest
from sklearn import metrics as sk
from tensorboardX.proto.event_pb2 import Event

from tests.driving import NUMBERED, PROGRAM, REFERENCE, SMALLEST, numbers, read_csv, read_json, settings, write_csv
from vivit_tackle import load_model, read_window
from vivit_tackle.data import augment
from vivit_tackle.models.compute import Compute
from vivit_tackle.scoring import metrics
from vivit_tackle.training import steps
from vivit_tackle.video.digests import Digests


def test_predictions_hold_each_clip_once_and_give_the_held_out_scores(trained):
    folds = read_csv(trained.workdir / "folds.csv")
    for fold in range(2):
        rows = read_csv(trained.workdir / "run_15" / f"fold_{fold}" / "predictions.csv")
        assert list(rows[0]) == [
            "clip_filename",
            "contact_frame",
            "label",
            "prob_risky",
            "rank",
            "pred_label",
            "video_fingerprint",
        ]
        assert [row["clip_filename"] for row in rows] == [r["clip_filename"] for r in folds if r["fold"] == str(fold)]
        labels, rank, flagged = ([float(row[key]) for row in rows] for key in ("label", "rank", "pred_label"))
        held_out = trained.result(fold)["held_out"]
        assert held_out["roc_auc"] == pytest.approx(sk.roc_auc_score(labels, rank))
        assert held_out["macro_f1"] == pytest.approx(sk.f1_score(labels, flagged, average="macro"))


def test_a_model_folder_stands_alone_and_takes_full_windows(trained, tmp_path):
    model = load_model(shutil.copytree(trained.workdir / "run_15" / "fold_0" / "model", tmp_path / "elsewhere"))
    folds = read_csv(trained.workdir / "folds.csv")
    validation = [row for row in folds if row["fold"] == "0"][:3]
    clips = np.stack([read_window(trained.videos / r["clip_filename"], int(r["contact_frame"])) for r in validation])
    result = trained.result()
    recorded = trained.history()[result["epoch"] - 1]["validation_logits"]
    np.testing.assert_allclose(model.logits(clips), recorded[:3], atol=1e-5)
    rows = read_csv(trained.workdir / "run_15" / "fold_0" / "predictions.csv")
    outcomes = [row["label"] + row["pred_label"] for row in rows]
    assert model.training.threshold == result["threshold"]
    assert (model.evidence.missed, model.evidence.false_alarms) == (outcomes.count("10"), outcomes.count("01"))
    assert model.evidence.risky == [float(row["prob_risky"]) for row in rows if row["label"] == "1"]
    digests = {Digests().of(trained.videos / row["clip_filename"]) for row in folds if row["fold"] != "0"}
    assert set(model.training.training_videos) == digests


def test_the_same_seed_gives_the_same_result_and_only_training_clips_are_transformed(
    study, trained, succeeds, monkeypatch
):
    calls, transform = [], augment.transform
    succeeds(*study.line("train", "--fold=0", "--config.seed=1", "--config.name=other"))
    monkeypatch.setattr("vivit_tackle.study.overview.draw_preview", lambda *_: None)
    monkeypatch.setattr(augment, "transform", lambda *args: calls.append(args) or transform(*args))
    printed = succeeds(*study.line("train", "--fold=0"))
    predictions = study.predictions()
    assert predictions["run_15/fold_0"] == trained.predictions()["run_15/fold_0"] != predictions["other/fold_0"]
    assert len(calls) == 3 * study.result()["transformed_clips"] > 0
    assert "over 1 of 2 folds" in printed


def test_the_table_gives_the_mean_and_sd_and_moved_paths_train_nothing_again(retrained, succeeds):
    before = retrained.result()
    printed = succeeds(*retrained.line("train", "--config.micro_batch=2"))
    assert retrained.result() == before
    scores = [retrained.result(fold)["held_out"]["roc_auc"] for fold in range(2)]
    assert f"{np.mean(scores):.3f} ({np.std(scores, ddof=1):.3f})" in printed


def test_other_settings_never_overwrite_a_run(retrained, trained, fails):
    assert "epochs was 3 and is now 4" in fails(*retrained.line("train", "--config.epochs=4"))
    assert "other weights" in fails(*retrained.line("train", f"--config.init={REFERENCE / 'hub_bin'}"))
    assert retrained.predictions() == trained.predictions()


def test_starting_weights_are_known_by_value_not_by_path(study, succeeds):
    line = study.line("train", "--fold=0", "--config.epochs=1", "--config.keep_weights=False")
    succeeds(*line, f"--config.init={REFERENCE / 'scenic' / 'checkpoint'}")
    assert "already finished" in succeeds(*line, f"--config.init={REFERENCE / 'hub_new_names'}")
    assert not {"model", "progress"} & {path.name for path in (study.workdir / "run_15" / "fold_0").iterdir()}


def test_training_stops_early_and_keeps_the_best_epoch(study, succeeds):
    succeeds(*study.line("train", "--fold=0", "--config.epochs=30", "--config.patience=2", "--config.min_gain=1"))
    assert (study.result()["epoch"], study.result()["epochs_trained"]) == (1, 3)
    row = next(row for row in read_csv(study.workdir / "folds.csv") if row["fold"] == "0")
    clip = read_window(study.videos / row["clip_filename"], int(row["contact_frame"]))
    logits = load_model(study.workdir / "run_15" / "fold_0").logits(clip[None])
    np.testing.assert_allclose(logits[0], study.history()[0]["validation_logits"][0], atol=1e-5)


def test_curves_have_every_steps_loss(trained):
    [path] = (trained.workdir / "run_15" / "fold_0" / "tensorboard").iterdir()
    content, losses = path.read_bytes(), []
    while content:  # a record is its length, a checksum, the event and another checksum
        [length] = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        losses += [value.simple_value for value in event.summary.value if value.tag == "train/loss"]
    assert losses == [loss for epoch in trained.history() for loss in epoch["losses"]]


def test_a_non_finite_loss_says_what_to_change_and_lets_it_be_changed(study, fails, succeeds):
    assert "Lower --config.learning_rate" in fails(*study.line("train", "--config.learning_rate=1e30"))
    succeeds(*study.line("train", "--fold=0"))


def test_a_step_that_would_not_fit_memory_says_what_to_change(study, fails, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1000}))
    assert "Lower --config.micro_batch" in fails(*study.line("train"))


def test_the_devices_own_out_of_memory_error_says_what_to_change(study, fails, monkeypatch):
    monkeypatch.setattr(steps, "to_devices", lambda *_: steps.jnp.zeros(2**48, np.uint8).block_until_ready())
    assert "Lower --config.micro_batch" in fails(*study.line("train"))


def test_a_frozen_split_chooses_on_val_and_holds_out_test(study, succeeds, fails, tmp_path):
    rows = [row | {"split": ("train", "Val", "train", "test")[i % 4]} for i, row in enumerate(read_csv(study.labels))]
    write_csv(tmp_path / "splits.csv", rows[1:])
    line = study.line("sweep", "--config.split=frozen", f"--splits={tmp_path / 'splits.csv'}")
    assert "no split for: drill_001.mp4" in fails(*line)
    write_csv(tmp_path / "splits.csv", rows)
    succeeds(*line)
    assert list(study.predictions()) == ["run_15/fold_0"]

    result = study.result()
    for part, protocol, threshold in (
        ("Val", "as_published", "as_published_threshold"),
        ("test", "held_out", "threshold"),
    ):
        write_csv(tmp_path / "part.csv", [row for row in rows if row["split"] == part])
        inputs = [f"--labels={tmp_path / 'part.csv'}", f"--videos={study.videos}"]
        succeeds("evaluate", f"--checkpoint={study.workdir / 'run_15'}", *inputs, f"--out={tmp_path / part}")
        scores, predictions = read_json(tmp_path / part / "result.json"), read_csv(tmp_path / part / "predictions.csv")
        labels, probabilities = (np.array([float(row[key]) for row in predictions]) for key in ("label", "prob_risky"))
        expected = metrics.measure(labels.astype(int), probabilities >= result[threshold], probabilities)
        assert result[protocol] == pytest.approx(expected)
        assert scores["threshold"] == result["threshold"]
        assert scores["clips_trained_on"] == 0


def test_a_profile_traces_steps_and_starts_no_trial(study, succeeds):
    succeeds(*study.line("train", "--profile"))
    [trace] = (study.workdir / "run_15" / "profile").rglob("perfetto_trace.json.gz")
    assert b"hlo_op" in gzip.decompress(trace.read_bytes())
    assert not list(study.workdir.glob("run_15/fold_*"))


def test_a_second_command_finds_its_step_compiled(study, tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    stored = []
    for name in ("first", "second"):
        line = [*PROGRAM, *study.line("train", "--fold=0", f"--config.name={name}", *SMALLEST)]
        logged = subprocess.run(line, env=environment, capture_output=True, text=True, check=True).stderr
        stored.append(set(tmp_path.rglob("compiled/*")))
    assert stored[0] == stored[1] != set()
    assert "cache hit" in logged


def test_starting_from_a_model_that_saw_the_held_out_clips_is_told_everywhere(study, trained, succeeds):
    printed = succeeds(*study.line("train", "--fold=1", f"--config.init={trained.workdir / 'run_15' / 'fold_0'}"))
    clips = study.result(1)["validation_clips"]
    assert f"Quote neither: the starting weights were trained on {clips} of" in printed
    assert "Do not quote run_15" in succeeds("report", f"--workdir={study.workdir}")
    assert len(load_model(study.workdir / "run_15" / "fold_1").training.training_videos) == 48


def test_jitter_moves_training_windows_by_whole_frames_and_leaves_validation_alone(study, succeeds, monkeypatch):
    shutil.rmtree(study.videos)
    study.videos.mkdir()
    shutil.copy(NUMBERED / "plain.mp4", study.videos)
    rows = [{"video": "plain.mp4", "label": n % 2, "fpoc_frame": 20 + 10 * n, "athlete": n} for n in range(12)]
    write_csv(study.labels, rows)
    seen, send = [], steps.to_devices
    monkeypatch.setattr(steps, "to_devices", lambda mesh, sent: seen.append(sent) or send(mesh, sent))
    line = study.line("train", "--fold=0", "--config.split=paper", "--config.epochs=8", config="run_orig:tiny")
    succeeds(*line, "--config.contact_jitter=3")
    shown = np.array([[numbers(clip) for clip in batch.clips[batch.real]] for batch in seen[1:]])
    assert set(np.diff(shown).ravel()) == {8}
    shifts = (shown[..., 1] + 5) % 10 - 5  # the second of the four frames is contact
    assert set(shifts[0::2].ravel()) == set(range(-3, 4))
    assert set(shifts[1::2].ravel()) == {0}


def test_with_dropout_the_cut_of_a_step_decides_the_result():
    assert settings(dropout=0.1).decisive() != settings(dropout=0.1, micro_batch=2).decisive()


def test_if_cudnn_refuses_then_training_and_scoring_go_on_without_it_and_say_so_once(
    study, trained, succeeds, monkeypatch
):
    """There is no cuDNN on a CPU, so the refusal is a real one."""
    monkeypatch.setattr(Compute, "on", lambda *_: Compute(attention="cudnn"))
    monkeypatch.setattr("vivit_tackle.models.compute._refused", set())
    assert succeeds(*study.line("train")).count("cuDNN's flash attention does not work here") == 1
    assert study.predictions() == trained.predictions()
