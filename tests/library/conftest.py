import pytest

from tests.reviewing import with_videos


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With videos/a.mp4 and b.mp4. A sheet here is saved whole, so nothing waits for it."""
    monkeypatch.setattr("vivit_tackle.library.sync.sheet_file._SETTLED", 0)
    monkeypatch.setattr("vivit_tackle.library.sync.sheets._PAUSE", 0)
    return with_videos(tmp_path)
