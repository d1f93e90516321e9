"""The model file: what it holds, where it is taken, and what is refused."""

import datetime
import hashlib
import json
import shutil

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import vivit_tackle
from tests.driving import DATA, REFERENCE, read_csv, read_json
from tests.reviewing import Session
from vivit_tackle.classifiers.model import Model
from vivit_tackle.weights import model_file

STORED = DATA / "stored"
RUN, FINDER = STORED / "work" / "run_15", STORED / "work" / "finder"


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    out = tmp_path_factory.mktemp("converted") / "released.safetensors"
    vivit_tackle.convert(checkpoint=RUN, finder=FINDER, out=out)
    return out


def test_a_released_run_and_finder_rank_as_one_file_as_they_did_and_it_says_what_is_left_out(converted):
    ranked = vivit_tackle.predict(checkpoint=converted, videos=STORED / "videos")
    assert ranked == vivit_tackle.predict(checkpoint=RUN, finder=FINDER, videos=STORED / "videos")
    assert all(each.prob_risky for each in ranked)
    assert "leaves out the tackles that a finder overlooks" in str(ranked.reliability)
    assert "or more on a new day" in str(ranked.reliability)
    found = [vivit_tackle.locate(finder=each, videos=STORED / "videos") for each in (converted, FINDER)]
    assert found[0] == found[1]
    assert vivit_tackle.evaluate(checkpoint=converted, labels=STORED / "labels.csv", videos=STORED / "videos").finder


def test_a_runs_folds_share_their_encoder_and_the_finders_pose_network(tmp_path):
    fold = vivit_tackle.load_model(DATA / "stored_4" / "model")
    for count in (1, 5):
        model_file.write(Model.ensemble([fold] * count), tmp_path / f"{count}.safetensors")
    assert (tmp_path / "5.safetensors").stat().st_size < 2 * (tmp_path / "1.safetensors").stat().st_size
    finder = DATA / "stored_4" / "finder"
    run = vivit_tackle.convert(checkpoint=tmp_path / "5.safetensors", finder=finder, out=tmp_path / "all.safetensors")
    assert (run.digest, run.finder.network) == (Model.ensemble([fold] * 5).digest, run.network)


def test_starting_weights_may_be_a_file_too_and_a_hub_models_is_still_its_folders(tmp_path):
    hub = REFERENCE / "hub_safetensors"
    beside = shutil.copytree(hub, tmp_path / "hub") / "ours.safetensors"
    vivit_tackle.convert(checkpoint=hub / "model.safetensors", out=beside)
    assert vivit_tackle.load_model(beside).name == "ours.safetensors"
    assert vivit_tackle.load_model(beside).digest == vivit_tackle.load_model(hub).digest
    with pytest.raises(vivit_tackle.InputError, match="not a model file that fit or convert wrote"):
        vivit_tackle.load_model(shutil.copy(hub / "model.safetensors", tmp_path))


@given(st.floats(0, 1, exclude_max=True), st.booleans(), st.sampled_from(["cut", "changed", "longer"]))
def test_a_cut_or_changed_file_is_refused(converted, share, in_header, harm):
    content = bytearray(converted.read_bytes())
    at = int(
        share
        * (8 + len(content[8 : 8 + int.from_bytes(content[:8], "little")].rstrip()) if in_header else len(content))
    )
    content[at] ^= harm == "changed"
    harmed = converted.with_name("harmed.safetensors")
    harmed.write_bytes({"cut": content[:at], "changed": content, "longer": content + b" "}[harm])
    with pytest.raises(vivit_tackle.InputError, match=r"harmed\.safetensors"):
        vivit_tackle.load_model(harmed)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda metadata: {"format_version": "2"}, "Upgrade vivit-tackle"),
        (lambda metadata: {"record": metadata["record"].replace('"missed":', '"missed":0,"was":')}, "has changed"),
    ],
)
def test_an_edited_record_is_refused(edit, message, converted, tmp_path):
    with safetensors.safe_open(converted, "np") as file:
        metadata = file.metadata()
    assert json.loads(metadata["record"])["training"]["window"]["frames"] == 4
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(converted), tmp_path / "a.safetensors", metadata | edit(metadata)
    )
    with pytest.raises(vivit_tackle.InputError, match=message):
        vivit_tackle.load_model(tmp_path / "a.safetensors")


def test_convert_replaces_nothing_and_a_file_without_a_finder_says_so(converted, tmp_path, fails, succeeds):
    assert "never replaced" in fails("convert", f"--checkpoint={RUN}", f"--out={converted}")
    assert "holds no finder" in fails("convert", f"--checkpoint={RUN}", f"--finder={FINDER}", f"--out={tmp_path / 'a'}")
    succeeds("convert", f"--checkpoint={RUN}", f"--out={tmp_path / 'a.safetensors'}")
    line = [f"--videos={STORED / 'videos'}", f"--out={tmp_path / 'a.csv'}"]
    assert "and no finder" in fails("locate", f"--finder={tmp_path / 'a.safetensors'}", *line)
    assert "Contact must be known" in fails("predict", f"--checkpoint={tmp_path / 'a.safetensors'}", *line)


def test_a_list_says_where_it_came_from_and_the_page_tells_the_chains_misses(demo, tmp_path, succeeds):
    model, videos = demo / "model.safetensors", shutil.copytree(STORED / "videos", tmp_path / "videos")
    line = ["predict", f"--checkpoint={model}", f"--videos={videos}", f"--out={tmp_path / 'ranked.csv'}"]
    days = {datetime.date.today().isoformat()}
    printed = " ".join(succeeds(*line).split())
    note, digest = read_json(tmp_path / "ranked.about.json"), hashlib.sha256(model.read_bytes()).hexdigest()
    assert (note["model"], note["model_digest"]) == ("model.safetensors", digest)
    assert note["date"] in days | {datetime.date.today().isoformat()}
    [state] = Session(tmp_path, ranked=(tmp_path / "ranked.csv").read_text("utf-8-sig")).state["models"]
    assert state["origin"] == f"Ranked on {note['date']} by model.safetensors ({digest[:12]})."
    assert state["origin"] in printed and state["reliability"] in printed
    assert "On a new day, expect it to miss" in printed and "leaves out" not in printed

    printed = " ".join(succeeds(*line, f"--finder={FINDER}").split())
    assert "That was with another finder" in printed and "with the finder finder (" in printed
    assert "leaves out" not in succeeds(*line, f"--finder={model}")
    namesake = DATA / "stored_5" / "model.safetensors"
    assert "with the finder model.safetensors" in succeeds(*line, f"--finder={namesake}")


def test_a_files_own_finder_can_be_left_out(demo, tmp_path):
    (tmp_path / "marks.csv").write_text("video,fpoc_frame\nlong_recording.mp4,45\n")
    flags = {"checkpoint": demo / "model.safetensors", "videos": demo / "today" / "long_recording.mp4"}
    counts = [len(vivit_tackle.predict(labels=tmp_path / "marks.csv", finder=own, **flags)) for own in (None, "none")]
    assert counts == [4, 1]


def test_a_stored_file_gives_the_list_that_it_gave(tmp_path):
    """tests/data/stored_5 is never written again."""
    out = tmp_path / "ranked.csv"
    told = vivit_tackle.predict(checkpoint=DATA / "stored_5" / "model.safetensors", videos=STORED / "videos", out=out)
    for now, then in zip(read_csv(out), read_csv(DATA / "stored_5" / "ranked.csv"), strict=True):
        assert [now[key] for key in ("clip_filename", "contact_frame", "warning")] == [
            then[key] for key in ("clip_filename", "contact_frame", "warning")
        ]
        np.testing.assert_allclose(float(now["prob_risky"]), float(then["prob_risky"]), atol=1e-4)
    assert told.reliability.missed == read_json(DATA / "stored_5" / "ranked.about.json")["missed"]
