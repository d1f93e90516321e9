"""A clip that is unlike the training clips gets a warning, and is never shown as safe."""

import itertools

import numpy as np
import pytest

import vivit_tackle
from tests.driving import read_csv, write_csv
from tests.reviewing import Session, with_videos
from vivit_tackle.athlete.remarks import UNLIKE
from vivit_tackle.demo import drills
from vivit_tackle.scoring.familiarity import Familiarity
from vivit_tackle.video.writer import write_video

BARS = np.repeat(np.tile(list(itertools.product((191, 0), repeat=3)), (96, 1, 1)), 16, axis=1).astype(np.uint8)


@pytest.mark.parametrize("model", ["model.safetensors", "run_15"])
def test_black_and_a_test_card_are_warned_of_and_new_days_are_not(model, demo, tmp_path):
    rng, rows = np.random.default_rng(3), []
    for day in range(40):
        write_video(tmp_path / f"{day}.mp4", drills.render_drill(drills.Scene.random(rng), day % 3 == 0, 30, 55, rng))
        rows.append({"video": f"{day}.mp4", "fpoc_frame": 30})
    for name, picture in {"black.mp4": 0 * BARS, "card.mp4": BARS}.items():
        write_video(tmp_path / name, [picture] * 50)
        rows.append({"video": name, "fpoc_frame": 30})
    write_csv(tmp_path / "marks.csv", rows)
    ranked = vivit_tackle.predict(checkpoint=demo / model, videos=tmp_path, labels=tmp_path / "marks.csv")
    warned = {each.filename: each for each in ranked if each.warning == UNLIKE}
    assert {"black.mp4", "card.mp4"} <= set(warned) and len(warned) <= 2 + 4
    assert all(each.pred_label != 0 and each.risk == "unsure" and not each.calibrated_risk for each in warned.values())
    assert "cannot be taken for safe" in str(ranked)


@pytest.mark.parametrize("kind", ["golf", "fights"])
def test_real_clips_of_other_things_are_warned_of_whether_or_not_a_tackle_is_found(kind, demo, shared, tmp_path):
    for path in sorted((shared / kind / "videos").rglob("*.mp4"))[::3][:10]:
        (tmp_path / path.name).symlink_to(path)
    ranked = vivit_tackle.predict(checkpoint=demo / "model.safetensors", videos=tmp_path)
    assert len({each.filename for each in ranked if each.warning == UNLIKE}) >= 9


def test_a_model_of_one_day_does_not_warn_of_every_other(study, tmp_path):
    rows = read_csv(study.labels)
    write_csv(tmp_path / "day.csv", [row | {"label": at % 2} for at, row in enumerate(rows[:6])])
    data = {"labels": tmp_path / "day.csv", "videos": study.videos}
    model = vivit_tackle.fit(config="run_orig:tiny", overrides={"freeze": True, "window": "whole"}, **data).model
    write_video(study.videos / "card.mp4", [BARS] * 50)
    warned = [each.filename for each in vivit_tackle.predict(checkpoint=model, videos=study.videos) if each.warning]
    assert "card.mp4" in warned and len(warned) <= 1 + 4


def test_an_idle_video_of_a_familiar_field_has_no_warning(demo):
    assert {row["warning"] for row in read_csv(demo / "ranked.csv")} == {""}


def test_the_bar_leaves_room_for_how_days_differ():
    rng = np.random.default_rng(0)

    def days(count):
        return [{"view": day + rng.normal(0, 0.1, 12)} for day in rng.normal(0, 1, (count, 12)) for _ in range(8)]

    known, new = days(6), days(50)
    by_day = Familiarity.of(known, np.arange(48) // 8)
    assert np.mean(list(map(by_day.knows, new))) >= 0.9
    assert not by_day.knows({"view": np.full(12, 6.0)})


def test_the_page_is_told_what_is_unsure(tmp_path):
    rows = "a.mp4,10,0.9,1,\na.mp4,60,0.4,0,\na.mp4,110,0.1,,Odd.\nb.mp4,,,,Odd.\n"
    session = Session(
        with_videos(tmp_path), ranked="clip_filename,contact_frame,prob_risky,pred_label,warning\n" + rows
    )
    shown = [(is_unsure, guess and guess["risk"]) for is_unsure, guess in session.shown("is_unsure", "guess")]
    assert shown == [(False, "score 0.90"), (False, "score 0.40"), (True, "unsure"), (True, None)]
