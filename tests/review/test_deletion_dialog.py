"""What the page says after a deletion, in a browser."""

import hashlib
import json

import numpy as np
import safetensors.numpy
from playwright.sync_api import expect

from tests.deleting import create_video
from tests.reviewing import Session
from vivit_tackle.library import scores
from vivit_tackle.scoring.reliability import Reliability


def test_what_remains_is_listed_and_a_model_that_learnt_from_them_can_be_deleted(visit, tmp_path):
    rows = [f"{number}.mp4,10,{number % 2},Bo," for number in range(10)]
    rows += ["zyx quill.mp4,10,1,Zyx Quill,", "0.mp4,70,0,Bo,Zyx held the pad"]
    videos = [create_video(tmp_path / "videos" / row.split(",")[0], index) for index, row in enumerate(rows)]
    (tmp_path / "labels.csv").write_text("video,fpoc_frame,label,athlete,notes\n" + "\n".join(rows))
    session, digest = Session(tmp_path), hashlib.sha256(videos[10].read_bytes()).hexdigest()
    metadata = {"record": json.dumps({"training": {"training_videos": [digest]}})}
    safetensors.numpy.save_file({"x": np.zeros(1)}, model := session.library.models / "old.safetensors", metadata)
    with session.library.db:
        scores.add_model(session.library, "old", "Your model 1", Reliability(), "", model.name)
    session.stop()

    page = visit(f"--videos={tmp_path / 'videos'}", f"--labels={tmp_path / 'labels.csv'}")
    page.goto(f"{page.address}#view=athletes")
    page.get_by_role("link", name="Zyx Quill", exact=True).click()
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete for good").click()
    dialog = page.locator("#question")
    for expected in (str(videos[10]), "Zyx held the pad", str(model), "Learn a new model without them"):
        expect(dialog).to_contain_text(expected)
    dialog.get_by_role("button", name="Close").click()
    page.goto(f"{page.address}#view=model")
    page.reload()
    page.get_by_role("button", name="Delete Your model 1…").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("#outdated-models")).to_be_hidden()
    assert not model.exists()
