"""The two renderers, on charts made by hand."""

import xml.etree.ElementTree as ET
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from optlab import SpecError
from optlab.plots import figures
from optlab.plots.animation import MAX_FRAMES
from optlab.plots.charts import Axis, Band, Chart, HeatMap, Line, Mark, Picture, Points
from optlab.plots.labels import short_labels
from optlab.plots.raster import extremes, trace
from optlab.plots.scales import number, scale_of

N = np.arange(100)


def of(*layers, **axes):
    return Picture([Chart(layers, **axes)])


@pytest.mark.parametrize(("specs", "labels"), [
    pytest.param(["adam(lr=0.1, b1=0.8)", "adam(lr=0.2, b1=0.8)"], ["adam(lr=0.1)", "adam(lr=0.2)"], id="shared"),
    pytest.param(["adam(lr=0.1)", "sgd(lr=0.1)"], ["adam", "sgd"], id="only-the-name"),
    pytest.param(["torch.optim.Adam(params)", "optax.adam(0.1)"], ["torch.Adam", "optax.adam(0.1)"], id="frameworks"),
    pytest.param(["optax.f(0.1, 900)", "optax.f(0.1, 500)"], ["f(., 900)", "f(., 500)"], id="positions-are-kept"),
    pytest.param(["f(1, 2)", "f(2, 1)"], ["f(1, 2)", "f(2, 1)"], id="swapped"),
    pytest.param(["f(g(a=1, b=2))", "f(g(a=1, b=3))"], ["f(g(b=2))", "f(g(b=3))"], id="nested"),
    pytest.param(["runs/a/c.yaml", "runs/b/c.yaml"], ["a/c.yaml", "b/c.yaml"], id="folders"),
    pytest.param(["lambda n: 1/2.5"], ["lambda n: 1/2.5"], id="a-division-is-no-folder"),
    pytest.param(["adam", "adam"], ["adam #1", "adam #2"], id="twins"),
])  # fmt: skip
def test_labels_show_what_differs(specs, labels):
    assert short_labels(specs) == labels


def test_long_labels_keep_the_part_that_differs():
    first, second = short_labels([f"lambda n: {'n + ' * 40}{k}" for k in (17, 18)])
    assert (first[-2:], second[-2:]) == ("17", "18")


@pytest.mark.parametrize(
    ("value", "text"), [(3e-4, "3e-4"), (0.05, "0.05"), (12000.0, "12000"), (1e9, "1e9"), (-0.0, "0"), (1 / 3, "0.333")]
)
def test_number(value, text):
    assert number(value) == text


@given(st.lists(st.floats(), max_size=4), st.booleans())
def test_ticks_are_in_view_and_say_their_value(values, log):
    scale = scale_of(values, Axis(log=log), 0.05)
    for value, text in scale.ticks(6):
        assert -1e-3 <= scale.share(value) <= 1 + 1e-3
        assert scale.share(float(text)) == pytest.approx(scale.share(value), abs=0.01)


@given(st.integers(0, 49_999), st.sampled_from([-5.0, 5.0, np.nan]))
def test_thinning_keeps_any_one_odd_point(where, value):
    y = np.sin(np.arange(50_000) / 900)
    y[where] = value
    kept = extremes(np.arange(50_000.0), y, 100)
    assert where in kept
    assert len(kept) <= 500


def test_a_line_from_far_outside_is_traced_where_it_crosses():
    assert (trace(np.array([-1e4, 1e4]), np.array([-1e4, 1e4]), 5, 5) == np.eye(5, dtype=bool)).all()
    assert not trace(np.array([2.0, 2.0]), np.array([-1.0, 2.0]), 5, 5).any()


ODD = {
    "empty": of(),
    "one-point": of(Line([0], [1.0], "a")),
    "all-nan": of(Line(N, N * np.nan, "a"), y=Axis(log=True)),
    "no-positive-on-log": of(Line(N, -N, "a"), y=Axis(log=True)),
    "huge": of(Line([0, 1, 2], [-1e308, 1e308, np.inf], "a"), Band([0, 2], [0, -np.inf], [1, np.nan], "a")),
    "huge-on-log": of(Line([0, 1, 2], [5e-324, 1e308, 0], "a"), y=Axis(log=True)),
    "many": of(*(Line(N, N * k, f"line {k} " + "long " * (k % 20)) for k in range(40))),
    "all-crossed": of(HeatMap([1], [1, 2], [[np.nan], [np.inf]], "loss", True, [[True], [True]])),
}


@pytest.mark.parametrize("picture", ODD.values(), ids=ODD)
def test_odd_data_is_drawn_within_80_columns(picture):
    assert max(map(len, picture.text(80).splitlines())) <= 80
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_curves_can_be_told_apart_without_colour():
    picture = of(Line(N, N * 0 + 5, "high"), Line(N, N * 0, "low"))
    rows = [line[10:] for line in picture.text().splitlines() if "│" in line or "┤" in line]
    assert ["".join(sorted(set(row) & set("12"))) for row in rows if row.strip()] == ["1", "2"]
    assert "\x1b" not in picture.text()
    assert "\x1b[38;5;" in picture.text(colour=True)


def test_a_heat_map_marks_its_best_and_crossed_cells():
    heat = HeatMap([0, 1], [0, 1], [[1, 9], [5, 0]], "loss", crossed=[[False, False], [False, True]])
    rows = [line[10:] for line in of(heat, Points([0], [0], "best", "star")).text().splitlines()]
    assert (rows[0][0], rows[0][-1], rows[14][0], rows[14][-1]) == ("▒", "x", "█", "·")
    assert "*" in "".join(rows[8:15])


def test_users_text_stays_text(tmp_path):
    label = "_$a^$ <b> \x1b[31m"
    picture = Picture([Chart([Line(N, N, label), Mark(5, 5, label)], Axis(label), Axis(label), label)], title=label)
    picture.save(tmp_path / "a.svg")
    texts = [node.text for node in ET.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert sum(text.startswith("_$a^$ <b> \\x1b") for text in texts) == 6
    assert "\x1b" not in picture.text()


def test_captions_do_not_overlap():
    figure, _ = figures._figure(of(Line(N, N), *(Mark(50 + k, 50, f"caption {k}") for k in range(6))), dpi=100)
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 6
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_a_second_plot_on_the_same_axes_keeps_the_first():
    ax = Figure().add_subplot()
    assert of(Line(N, N, "first $")).plot(ax) is ax
    of(Line(N, -N, "second")).plot(ax)
    assert ax.get_ylim()[0] <= -99 < 99 <= ax.get_ylim()[1]
    assert len({line.get_color() for line in ax.lines}) == 2
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["first $", "second"]


def test_a_gif_has_a_bounded_number_of_frames(tmp_path):
    n = np.arange(10**6)
    of(Line(n, np.sqrt(n), "a")).save(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert 10 < gif.n_frames <= MAX_FRAMES


def test_a_failed_drawing_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(figure, path, **options):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", full_disk)
    (file := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(SpecError, match="No space"):
        of(Line(N, N)).save(file)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
