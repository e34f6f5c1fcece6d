"""The examples in the docs run, and what the docs point to exists."""

import re
from pathlib import Path

import pytest

import handful

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(tmp_path / "cache"))
    names = {}
    for code in examples(page):
        exec(compile(code, str(page), "exec"), names)
    assert any("handful" in code for code in examples(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_files_and_tests_that_are_named_exist(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for source in re.findall(r"`((?:blocks|solvers|estimators|jobs|readers|report)/[\w/]+\.py)", text):
        assert (ROOT / "src" / "handful" / source).exists(), source
    tests = "".join(path.name + path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("*.py"))
    for name in re.findall(r"\btest_\w+", text):
        assert re.search(rf"\b{name}\b", tests), name


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in handful.__all__ if f"`{name}" not in reference] == []
    assert all(getattr(handful, name).__doc__ for name in handful.__all__)
