from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from command import samples
from scipy import sparse
from scipy.spatial.distance import cdist

import handful
from handful.drawing.layout import lay_out
from handful.drawing.timeline import clock
from handful.estimators.plotting import errors_against_random
from handful.jobs.choose import Settings
from handful.jobs.outcome import nearest_members
from handful.jobs.pick import pick_items
from handful.readers.arrays import read_arrays
from handful.readers.items import ReadOptions

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, lambda rows: rows[:, :1]])
def test_a_selection_plots_itself(convert):
    samples.blobs("x.npy")
    X = convert(np.load("x.npy"))
    selection = handful.select(X, 4)
    assert len(ElementTree.fromstring(selection.plot()._repr_svg_()).findall(f".//{SVG}svg")) == 2
    selection.plot(X).save("plot.svg")
    *_, the_map = ElementTree.parse("plot.svg").findall(f".//{SVG}svg")
    assert len(the_map.findall(f"{SVG}circle")) == 4
    assert "nan" not in Path("plot.svg").read_text()
    with pytest.raises(handful.InputError, match="has 5 rows"):
        selection.plot(X[:5])
    with pytest.raises(handful.InputError, match=r"\.svg"):
        selection.plot().save("plot.png")


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e7)])
def test_the_map_keeps_apart_groups_that_two_components_cannot(scale, shift):
    groups = samples.blobs("x.npy", range(16), size=20, n_columns=16)
    points = lay_out(np.load("x.npy").astype(float) * scale + shift)
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1]
    assert np.mean(groups[nearest] == groups) > 0.97


def test_the_sampled_curve_is_near_the_true_one_and_below_random():
    samples.blobs("x.npy", range(8), size=1000)
    X = np.load("x.npy").astype(float)
    selection = handful.select(X, 8)
    nearest = np.minimum.accumulate(cdist(X, X[selection.indices], "sqeuclidean"), axis=1)
    ours, random = errors_against_random(X, selection)
    np.testing.assert_allclose(ours, nearest.mean(axis=0) / X.var(axis=0).sum(), rtol=0.15)
    assert random[-1] > 10 * ours[-1]


def test_the_members_shown_are_the_nearest():
    groups = samples.blobs("x.npy")
    X = np.load("x.npy")
    outcome = pick_items(read_arrays([Path("x.npy")], ReadOptions()), Settings(4))
    for entry, members in zip(outcome.picks, nearest_members(outcome, 4, 3), strict=True):
        assert members == np.argsort(cdist(X[[entry.position]], X)[0])[1:4].tolist()
        assert set(groups[members]) == {groups[entry.position]}


def test_the_page_and_manifest_do_not_grow_with_the_rows():
    sizes = []
    for size in (500, 25_000):
        samples.blobs("x.npy", size=size)
        handful.pick("x.npy", 4, out="out")
        sizes.append([Path("out", name).stat().st_size for name in ("report.html", "selection.json")])
    np.testing.assert_allclose(*sizes, rtol=0.2)


def test_the_clock_carries_when_it_rounds():
    assert [clock(time) for time in (0, 59.999, 3725.5)] == ["0:00.00", "1:00.00", "1:02:05.50"]
