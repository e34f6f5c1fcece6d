import pytest


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """An empty descriptor cache, in place of the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def thinned(monkeypatch):
    """Treat even a tiny video as one so large that only some frames are looked at."""
    monkeypatch.setattr("handful.readers.video.scan._THINNED_FRAMES", 0)
    monkeypatch.setattr("handful.readers.video.scan._THINNED_PIXELS", 0)
