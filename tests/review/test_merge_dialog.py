"""The sheet's round trip, in a browser."""

from playwright.sync_api import expect

from tests.reviewing import Spreadsheet, with_videos


def test_upload_is_previewed_merged_and_undone(visit, tmp_path):
    with_videos(tmp_path)
    (tmp_path / "labels.csv").write_text(
        "video,fpoc_frame,label,athlete\na.mp4,63,1,Al\na.mp4,120,0,Bo\nb.mp4,9,0,Cy\n"
    )
    page = visit(f"--videos={tmp_path / 'videos'}", f"--labels={tmp_path / 'labels.csv'}")
    page.click("#tabs [data-view=library]")
    (path := tmp_path / "copy.csv").write_bytes(
        page.request.get(page.locator("#download").evaluate("a => a.href")).body()
    )
    copy = Spreadsheet(path)
    del copy.rows[1]
    copy.save(0, fpoc_frame="10", athlete="<b>Ed</b>")

    def get_contacts():
        return [row["fpoc_frame"] for row in Spreadsheet(tmp_path / "labels.csv").rows]

    for button, outcome in (("Cancel", "was not merged"), ("Merge", "has been merged")):
        assert get_contacts() == ["63", "120", "9"]
        page.set_input_files("#sheet", path)
        expect(page.locator("#question")).to_contain_text("2 changed cells, 0 new tackles and 1 deleted row")
        expect(page.locator("#question")).to_contain_text("athlete: “Al” → “<b>Ed</b>”")
        page.locator("#question").get_by_role("button", name=button).click()
        expect(page.locator("#added")).to_contain_text(outcome)
    assert get_contacts() == ["10", "9"]
    page.keyboard.press("z")
    expect(page.locator("#counts")).to_contain_text("3 tackles")
    assert get_contacts() == ["63", "120", "9"]
