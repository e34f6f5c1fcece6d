"""The pretrained-model path, with a real small model."""

import sys

import numpy as np
import pytest
from media.made import pan, write_photos, write_video

import handful
from handful.errors import InputError
from handful.readers import models
from handful.readers.images import read_images
from handful.readers.items import ReadOptions

MODEL = "facebook/dinov2-small"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"needs torch.*\[models\]"):
        models.load_model(MODEL)


@pytest.mark.models
def test_images_get_the_models_own_embedding_and_it_is_cached(tmp_path, monkeypatch):
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    photos = write_photos(tmp_path / "photos", range(3), copies=3)
    items = read_images([photos], ReadOptions(model=MODEL))
    with Image.open(photos / "kind1" / "0.jpg") as picture:
        inputs = AutoImageProcessor.from_pretrained(MODEL)(picture, return_tensors="pt")
    expected = AutoModel.from_pretrained(MODEL)(**inputs).pooler_output.detach().numpy()[0]
    np.testing.assert_allclose(items.features[3], expected, atol=1e-2)
    monkeypatch.setattr(models, "load_model", None)
    assert sorted(pick["index"] // 3 for pick in handful.pick(photos, 3, model=MODEL).manifest["picks"]) == [
        0,
        1,
        2,
    ]


@pytest.mark.models
def test_a_video_is_described_from_a_sample_of_each_shot(tmp_path, monkeypatch):
    monkeypatch.setattr("handful.readers.video.embedding._AT_LEAST", 6)
    path = write_video(tmp_path / "a.mp4", [*pan(0, 40), *pan(1, 4), *pan(2, 16)])
    picks = handful.pick(path, 3, model=MODEL).manifest["picks"]
    assert np.digitize([pick["frame"] for pick in picks], [40, 44]).tolist() == [0, 1, 2]


@pytest.mark.models
def test_a_model_that_is_missing_or_not_for_images_is_refused_in_one_line(tmp_path):
    with pytest.raises(InputError, match=r"^cannot load the model [^\n]*$"):
        models.image_embedder(str(tmp_path))
    with pytest.raises(InputError, match="not an image model"):
        models.image_embedder("sentence-transformers/all-MiniLM-L6-v2")
