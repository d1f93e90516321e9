"""`crop`, `freeze` and the `athlete` preset, from a sheet to a ranked list."""

import shutil

import numpy as np
import pytest

import vivit_tackle
from tests.driving import DATA, Study, read_csv, read_json
from tests.posing import blind_network, staged, swing
from tests.reviewing import Session, with_videos
from vivit_tackle.athlete import remarks
from vivit_tackle.classifiers import looks
from vivit_tackle.sheets.ranking import read_ranking
from vivit_tackle.video.video import Video

SMALL = {"init": str(DATA / "dinov2"), "image_size": 48, "num_frames": 8, "num_folds": 2}


def inputs(study):
    return {"labels": study.labels, "videos": study.videos}


def train(study, config="run_orig:athlete", **changes):
    return vivit_tackle.train(config=config, overrides=SMALL | changes, workdir=study.workdir, **inputs(study))


@pytest.fixture(scope="module")
def posed(rendered, pose_network, tmp_path_factory):
    """Half of the drills, and a run on them with the real pose network."""
    study = Study(shutil.copytree(rendered, tmp_path_factory.mktemp("in") / "in"), tmp_path_factory.mktemp("posed"))
    study.edit(lambda rows: rows[:24])
    return study, train(study)


def test_the_preset_learns_and_its_report_says_what_each_cue_reaches(posed):
    study, run = posed
    assert run.held_out["roc_auc"] > 0.9
    assert set(study.result(run="run_orig")["cues"]) == {"looks", "posture"}
    report = vivit_tackle.report(workdir=study.workdir)
    assert "by looks alone and" in str(run) and run.cues_in_words in report.findings
    assert "posture alone</small>" in report.page.read_text()
    rows = [row for row in read_csv(study.workdir / "followed.csv") if row["trunk_lean"]]
    risky, safe = (np.median([int(row["trunk_lean"]) for row in rows if row["label"] == label]) for label in "10")
    assert risky > safe + 15  # they are drawn at 80 and 35 degrees


def test_training_evaluate_predict_and_python_agree_and_need_no_download(posed, tmp_path, monkeypatch):
    study, run = posed
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    model = vivit_tackle.load_model(shutil.copytree(run.folder / "fold_0", tmp_path / "moved"))
    row = read_csv(run.folder / "fold_0" / "predictions.csv")[0]
    video, contact = study.videos / row["clip_filename"], int(row["contact_frame"])
    (tmp_path / "one.csv").write_text(f"file,label,fpoc_frame\n{video.name},1,{contact}\n")
    [evaluated] = vivit_tackle.evaluate(checkpoint=model, labels=tmp_path / "one.csv", videos=study.videos).tackles
    [ranked] = vivit_tackle.predict(checkpoint=model, labels=study.labels, videos=video)
    direct = 1 / (1 + np.exp(-np.diff(model.logits([model.see(video, contact)]))[0, 0]))
    assert [evaluated.prob_risky, ranked.prob_risky, direct] == pytest.approx([float(row["prob_risky"])] * 3, abs=1e-4)
    assert np.isfinite(model.embed([model.see(video, contact)])).all()
    with pytest.raises(vivit_tackle.InputError, match="follows the athlete"):
        model.logits(vivit_tackle.read_window(video, contact)[None])

    (tmp_path / "moved" / "model" / "pose.tflite").write_bytes(blind_network())
    with pytest.raises(vivit_tackle.InputError, match="is missing or has changed"):
        vivit_tackle.load_model(tmp_path / "moved")


def test_a_ranked_list_has_leans_reasons_and_warnings_and_heeds_the_point(posed, shared, tmp_path):
    staged(tmp_path / "two.mp4", {200: swing(shared), 480: swing(shared, "109.mp4", 79)})
    staged(tmp_path / "empty.mp4", {})
    sheet = "file;fpoc_frame;Athlete_X;athlete_y\ntwo.mp4;15;0,41;47%\ntwo.mp4;15;0,84;0,47\nempty.mp4;15;;\n"
    (tmp_path / "labels.csv").write_text(sheet)
    line = {"checkpoint": posed[1].folder, "videos": tmp_path, "labels": tmp_path / "labels.csv", "explain": True}
    for _ in range(2):
        vivit_tackle.predict(out=tmp_path / "ranked.csv", **line)
    empty, left, right = sorted(read_ranking(tmp_path / "ranked.csv"), key=lambda each: each.athlete_x or 0)
    assert (empty.warning, empty.trunk_lean, "posture" in empty.reason) == (
        f"{remarks.UNLIKE} {remarks.NOBODY}",
        None,
        False,
    )
    assert left.prob_risky != right.prob_risky and left.explanation != right.explanation
    for each in (left, right):
        assert (each.warning, 0 < each.trunk_lean < 60, "posture" in each.reason) == (remarks.UNLIKE, True, True)
        [picture] = Video(tmp_path / each.explanation).pictures([15], 640)
        assert picture.shape == (360, 640, 3)
        assert (picture[110:320, 220:420].min(axis=-1) > 215).sum() > 100  # the skeleton's white bones, in the middle


def test_posture_alone_gives_no_score_without_joints_and_scores_each_athlete_of_a_whole_clip(posed, shared, tmp_path):
    run = train(Study(posed[0].inputs, tmp_path / "out"), cues="posture", window="whole")
    staged(tmp_path / "new" / "two.mp4", {200: swing(shared), 480: swing(shared, "109.mp4", 79)})
    staged(tmp_path / "new" / "empty.mp4", {})
    (tmp_path / "new.csv").write_text("file,athlete,athlete_x,athlete_y\ntwo,ann,.41,.47\ntwo,bo,.84,.47\n")
    *two, empty = vivit_tackle.predict(checkpoint=run.folder, videos=tmp_path / "new", labels=tmp_path / "new.csv")
    assert {(each.athlete, each.athlete_x) for each in two} == {("ann", 0.41), ("bo", 0.84)}
    assert (empty.prob_risky, empty.error) == (None, remarks.NO_CUE)


def test_trials_that_learnt_from_another_followers_joints_are_not_joined_by_new_ones(posed, tmp_path, monkeypatch):
    study = Study(posed[0].inputs, tmp_path / "out")
    train(study, cues="posture", crop="none")
    monkeypatch.setattr("vivit_tackle.study.workdir.FOLLOWER_VERSION", 0)
    monkeypatch.setattr("vivit_tackle.athlete.sight._NEAR", -1)
    with pytest.raises(vivit_tackle.InputError, match="another version read other joints"):
        train(study, cues="posture", crop="none")


def test_the_page_saves_a_guess_with_the_point_that_it_was_scored_with(tmp_path):
    ranked = "clip_filename,contact_frame,prob_risky,athlete_x,athlete_y,trunk_lean\n"
    session = Session(with_videos(tmp_path), ranked=ranked + "a.mp4,10,0.9,0.25,0.5,70\na.mp4,70,0.2,0.25,0.5,\n")
    assert [guess and guess["trunk_lean"] for (guess,) in session.shown("guess")][:2] == [70, None]
    session.edit("label", tackle=0, label=1)
    assert [row.point for row in vivit_tackle.read_labels(tmp_path / "labels.csv")] == [(0.25, 0.5)] * 2


def test_features_are_worked_out_once_for_all_folds_and_runs(study, monkeypatch):
    encoded, tokens_of = [], looks.tokens_of
    monkeypatch.setattr(looks, "tokens_of", lambda *given: encoded.append(1) or tokens_of(*given))
    frozen = {"freeze": True, "init": "random"}
    assert train(study, "run_orig:tiny", **frozen).held_out["roc_auc"] > 0.9
    train(study, "run_00:tiny", **frozen)
    assert len(encoded) == 2 * 48  # each clip, and its mirror image


def test_a_vivit_trains_on_the_crop_and_its_model_crops_too(study, blind):
    run = train(study, "run_15:tiny", crop="athlete", pose_init=str(blind), init="random", contact_jitter=1, epochs=2)
    assert {row["warning"] for row in read_csv(study.workdir / "followed.csv")} == {remarks.NO_JOINTS}
    tackles = vivit_tackle.evaluate(checkpoint=run.folder / "fold_0", **inputs(study)).tackles
    held_out = np.array(read_json(study.workdir / "workdir.json")["folds"]) == 0
    logits = np.array(study.history()[study.result()["epoch"] - 1]["validation_logits"])
    scores = np.array([tackle.prob_risky for tackle in tackles])[held_out]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(logits[:, 0] - logits[:, 1])), atol=1e-4)


def test_another_point_or_network_stops_only_runs_that_follow_the_athlete(study, blind, tmp_path):
    def point(x):
        study.edit(lambda rows: [row | {"athlete_x": x, "athlete_y": 0.5} for row in rows[:16]])

    following = {"pose_init": str(blind), "name": "following"}
    point(0.5)
    train(study, crop="none", cues="looks")
    point(0.55)
    train(study, **following)
    (tmp_path / "other.tflite").write_bytes(blind_network(name="other"))
    with pytest.raises(vivit_tackle.InputError, match="pose_init gives another network"):
        train(study, **following | {"pose_init": str(tmp_path / "other.tflite")})
    point(0.6)
    with pytest.raises(vivit_tackle.InputError, match=r"athlete_x or athlete_y of drill_001\.mp4"):
        train(study, **following)


@pytest.mark.parametrize(
    ("cells", "fault"), [("640,0.5", "not pixels"), ("0.5,", "only one of"), ("-0.1,0.5", "athlete_x is '-0.1'")]
)
def test_a_wrong_point_is_named(cells, fault, tmp_path):
    (tmp_path / "labels.csv").write_text(f"file,athlete_x,athlete_y\na.mp4,{cells}\n")
    with pytest.raises(vivit_tackle.InputError, match=fault):
        vivit_tackle.read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize(("changes", "fault"), [({"freeze": False}, "freeze"), ({"contact_jitter": 2}, "have none")])
def test_settings_that_do_not_go_together_are_refused(changes, fault, study):
    with pytest.raises(vivit_tackle.InputError, match=fault):
        train(study, **changes)
