"""Texts by their words, by a model and by given embeddings."""

import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from tables.table_files import TOPICS, read, save_columns, sentences, uses

import handful
from handful.errors import InputError
from handful.readers import text_models
from handful.readers.items import ReadOptions
from handful.readers.text import read_texts

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def lines(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(tmp_path / "cache"))

    def read_lines(texts, **options):
        (tmp_path / "a.txt").write_text("\n".join(texts), "utf-8")
        return read_texts([tmp_path / "a.txt"], ReadOptions(**options))

    return read_lines


def cosines(items):
    return (items.features @ items.features.T).toarray()


def test_words_of_one_length_weigh_as_in_scikit_learn(lines):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["card", "late", "lost", "paid", "bank"], 4)) for _ in range(30)]
    rows = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose(cosines(lines(texts)), (rows @ rows.T).toarray(), atol=1e-6)


def test_spelling_and_reference_numbers_do_not_matter(lines):
    same = ["Order 48213 was CANCELLED", "order 977, was cancelled!", "ｏｒｄｅｒ 100 was cancellation"]
    np.testing.assert_allclose(cosines(lines([*same, "other"]))[0], [1, 1, 1, 0], atol=1e-6)


@pytest.mark.parametrize(
    "texts",
    [
        ["我的银行卡丢了", "昨天银行卡丢失了", "今天天气很好", "明天的天气好吗"],
        ["カードをなくしました", "カードがありません", "天気がいいです", "明日の天気は雨です"],
        ["บัตรของฉันหาย", "ทำบัตรหายเมื่อวาน", "อากาศดีมาก", "พรุ่งนี้อากาศร้อน"],
        ["👍", "👍 !", "😡", "😡😡"],
    ],
)
def test_scripts_without_spaces_pair_up(texts, lines):
    assert (cosines(lines(texts)) - np.eye(4)).argmax(axis=1).tolist() == [1, 0, 3, 2]


def test_one_pick_for_each_subject(lines):
    texts, topics = sentences()
    picks = handful.select(lines(texts).features, len(TOPICS), metric="cosine").indices
    assert sorted(topics[picks]) == list(range(len(TOPICS)))


def test_a_new_subject_in_a_later_batch_lies_together_and_apart(lines):
    texts, _ = sentences()
    first = lines(texts)
    encoding = json.loads(json.dumps(first.encoding))
    later = lines([texts[0], "zebra giraffe lion", "giraffe lion hippo"], encoding=encoding)
    assert (later.features[[0]] != first.features[[0]]).nnz == 0
    np.testing.assert_allclose(cosines(later)[1], [0, 1, 2 / 3], atol=1e-6)
    with pytest.raises(InputError, match="were read with TF-IDF"):
        lines(texts, encoding=encoding, model=MODEL)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_lines_keep_their_numbers_and_are_found_again(encoding, end, tmp_path):
    path = tmp_path / "b.txt"
    path.write_bytes(end.join(["café au lait", "", "  ", "=?!", " two words "]).encode(encoding))
    items = read_texts([path], ReadOptions())
    known = items.describe([2, 1])
    assert [(record["text"], record["line"]) for record in known] == [(" two words ", 5), ("=?!", 4)]
    assert items.locate([*known, "café au lait", "gone"]) == [2, 1, 0, None]
    assert items.export([2, 0], [2, 1], tmp_path) == ["picks.txt"] * 2
    assert (tmp_path / "picks.txt").read_text("utf-8") == " two words \ncafé au lait\n"


def test_a_text_column_with_blanks_and_groups(tmp_path):
    path = save_columns(tmp_path / "a.csv", said=["lost card", "", "card lost"], team="aab", n=[5, 1, 7])
    items = read(path, text_column="Said", by="team")
    assert (items.kind, items.metric, items.unfit.tolist()) == ("text", "cosine", [1])
    np.testing.assert_allclose(cosines(items), [[1, 0, 1], [0, 1, 0], [1, 0, 1]], atol=1e-6)
    assert items.groups.tolist() == list("aab")
    assert uses(items)["said"] == "text, by its words (TF-IDF)"


def test_a_table_of_nothing_but_text_is_read_as_texts(tmp_path):
    texts, _ = sentences()
    assert read(save_columns(tmp_path / "a.csv", id=range(len(texts)), said=texts)).kind == "text"


def test_own_embeddings_need_one_row_for_each_line(lines, tmp_path):
    np.save(tmp_path / "e.npy", np.eye(2))
    np.testing.assert_array_equal(lines(["a", "", "b"], embeddings=tmp_path / "e.npy").features, np.eye(2))
    with pytest.raises(InputError, match="2 rows for 3 items"):
        lines(["a", "b", "c"], embeddings=tmp_path / "e.npy")


@pytest.mark.models
def test_a_model_gives_its_own_embeddings_and_is_cached(lines, monkeypatch):
    from transformers import AutoModel, AutoTokenizer

    texts = [
        "my card is lost",
        "word " * 900,
        "nice weather",
        "I cannot find my bank card",
        "my card is lost",
    ]
    rows = lines(texts, model=MODEL).features
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    for text, row in zip(texts, rows, strict=True):
        states = model(**tokenizer(text, truncation=True, max_length=256, return_tensors="pt"))[0]
        np.testing.assert_allclose(row, states[0].mean(0).detach(), atol=1e-4)
    monkeypatch.setattr(text_models, "load_model", None)
    np.testing.assert_array_equal(lines(texts, model=MODEL).features, rows)


@pytest.mark.models
@pytest.mark.parametrize("config", [{"pooling_mode_cls_token": True}, {"pooling_mode": "cls"}])
def test_a_folders_own_pooling_is_used(config, lines, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "1_Pooling").mkdir()
    (tmp_path / "model" / "1_Pooling" / "config.json").write_text(json.dumps(config))
    first = model(**tokenizer("lost card", return_tensors="pt"))[0][0, 0].detach()
    rows = lines(["lost card", "a much longer text than that"], model=str(tmp_path / "model")).features
    np.testing.assert_allclose(rows[0], first, atol=1e-4)
