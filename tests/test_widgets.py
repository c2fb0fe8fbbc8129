"""The lessons' shared widgets and plots. nbval skips pictures, so what is plotted is checked here."""

import io
from types import SimpleNamespace

import ipywidgets
import numpy as np
import pandas as pd
import pytest
import torch
from IPython.display import DisplayHandle
from PIL import Image

import fedlab_kit as fk
from fedlab_kit.checkpoint import Checkpoint


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(bytes(png))).convert("RGB"))


def swatch(level=100, channel="red", **others):
    """A figure of one colour, so that a test can read the controls' values back from the picture."""
    if level == 13:
        raise ValueError("<b>unlucky</b>")
    colour = [level / 255 * (channel == name) for name in ("red", "green", "blue")]
    return fk.plots.Figure(figsize=(0.1, 0.1), facecolor=colour)


def test_the_picture_follows_the_controls_and_nothing_is_printed(capsys):
    explorer = fk.widgets.explore(swatch, level=(0, 255), channel=["blue", "red"])
    assert pixels(explorer.picture.value)[0, 0].tolist() == [100, 0, 0]  # the function's own defaults
    explorer.controls["level"].value = 255
    explorer.controls["channel"].value = "blue"
    assert pixels(explorer.picture.value)[0, 0].tolist() == [0, 0, 255]
    assert capsys.readouterr() == ("", "")


def test_one_output_holds_the_controls_and_a_static_picture():
    explorer = fk.widgets.explore(swatch, level=(0, 255))
    forms = explorer._repr_mimebundle_()
    assert forms["application/vnd.jupyter.widget-view+json"]["model_id"] == explorer.box.model_id
    assert pixels(forms["image/png"])[0, 0].tolist() == [100, 0, 0]
    assert forms["text/plain"] == fk.widgets.explore(swatch, level=(0, 200))._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ((1, 9), ipywidgets.IntSlider),
        ((0.0, 1.0, 0.1), ipywidgets.FloatSlider),
        ([0.1, 1, 10], ipywidgets.SelectionSlider),
        (["a", "b"], ipywidgets.Dropdown),
        ({"one": 1}, ipywidgets.Dropdown),
        (True, ipywidgets.Checkbox),
    ],
)
def test_each_short_form_gives_its_control(form, kind):
    control = fk.widgets.explore(swatch, local_epochs=form).controls["local_epochs"]
    assert type(control) is kind and control.description == "local epochs"


def test_a_ready_made_control_is_kept_and_a_bare_value_is_refused():
    slider = ipywidgets.IntSlider(7, description="mine")
    assert fk.widgets.explore(swatch, level=slider).controls["level"] is slider
    assert (slider.value, slider.description) == (7, "mine")
    with pytest.raises(ValueError, match="level must be"):
        fk.widgets.explore(swatch, level=5)


def test_an_error_in_the_drawing_is_raised_and_shown_as_text_until_it_is_mended():
    explorer = fk.widgets.explore(swatch, level=(0, 255))
    with pytest.raises(ValueError, match="unlucky"):
        explorer.controls["level"].value = 13
    assert "&lt;b&gt;unlucky" in explorer.message.value
    explorer.controls["level"].value = 14
    assert explorer.message.value == "" and pixels(explorer.picture.value)[0, 0, 0] == 14


@pytest.fixture
def shown(monkeypatch):
    """What a live curve sends to the notebook."""
    sent = []
    monkeypatch.setattr(DisplayHandle, "display", lambda _, picture: sent.append(("new", picture.data)))
    monkeypatch.setattr(DisplayHandle, "update", lambda _, picture: sent.append(("replace", picture.data)))
    return sent


def test_a_live_curve_grows_in_one_output_and_survives_the_stop_button(shown):
    live = fk.widgets.LiveCurve()
    checkpoint = Checkpoint(progress=False, watch=live)
    with pytest.raises(KeyboardInterrupt):
        for step in checkpoint.remaining(5, "mine", "round"):
            if step == 3:
                raise KeyboardInterrupt
            checkpoint.commit({"round": step, "loss": 1 / step})  # no round was scored
    assert [how for how, _ in shown] == ["new", "replace"] and shown[0][1] != shown[1][1]
    loss, accuracy = live.figure().axes
    assert loss.lines[0].get_xydata().tolist() == [[1, 1], [2, 0.5]]
    assert len(accuracy.lines[0].get_xdata()) == 0


def test_a_live_curve_shows_fedcls_three_stages_and_not_the_floors(shown):
    live = fk.widgets.LiveCurve("fedcl", measures=("accuracy",))
    result = fk.run("fedcl", scale="smoke", rounds=2, fine_tune_epochs=2, store=False, progress=False, watch=live)
    axes = live.figure().axes
    assert [ax.get_title() for ax in axes] == ["fedcl: pretrain", "fedcl: fine-tune", "fedcl: distill"]
    for ax, role in zip(axes, ("train", "fine_tune", "distill"), strict=True):
        assert list(ax.lines[0].get_ydata()) == list(result.histories[role].accuracy)
    assert list(axes[2].lines[1].get_ydata()) == list(result.clients.global_model)
    assert len({ax.get_ylim() for ax in axes}) == 1


def test_noise_in_a_live_accuracy_is_not_magnified(shown):
    live = fk.widgets.LiveCurve(measures=("accuracy",))
    live("pretrain", [{"round": 1, "accuracy": 82.3}, {"round": 2, "accuracy": 82.4}])
    low, high = live.figure().axes[0].get_ylim()
    assert low < 80 and high > 85


@pytest.mark.parametrize("as_floats", [False, True])
def test_an_image_grid_shows_each_image_in_reading_order(as_floats):
    images = torch.randint(256, (5, 3, 8, 12), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    drawing = fk.plots.image_grid(images / 255 if as_floats else images, columns=3, captions=list("abcde"))
    ax, rendered = drawing.axes[0], pixels(drawing._repr_png_())
    corners = [(image.get_extent()[3], image.get_extent()[0]) for image in ax.images]
    assert corners == sorted(corners) and len({top for top, _ in corners}) == 2
    for image, (top, left) in zip(images, corners, strict=True):
        x, y = ax.transData.transform((left + 9.5 / 12, top + 1.5 / 12))  # the middle of row 1, column 9
        np.testing.assert_allclose(rendered[len(rendered) - int(y), int(x)], image[:, 1, 9], atol=1)


def test_a_dim_grey_image_stays_dim():
    drawing = fk.plots.image_grid(torch.full((1, 1, 8, 8), 40, dtype=torch.uint8))
    rendered = pixels(drawing._repr_png_())
    assert rendered[len(rendered) // 2, rendered.shape[1] // 2].tolist() == [40, 40, 40]


def test_client_bars_stack_the_counts():
    counts = torch.randint(50, (7, 4), generator=torch.Generator().manual_seed(0))
    (ax,) = fk.plots.client_classes(counts, list("abcd")).axes
    for label, stairs in enumerate(ax.patches):
        tops, edges, bases = stairs.get_data()
        assert (tops - bases)[::2].tolist() == counts[:, label].tolist()
        assert bases[::2].tolist() == counts[:, :label].sum(1).tolist()
        assert not tops[1::2].any()
        np.testing.assert_allclose(edges.reshape(-1, 2).mean(1), range(7), atol=1e-9)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("dcba")  # in the order of the stack


def test_view_matrices_show_the_values_and_outline_each_partner():
    matrix = torch.rand(6, 6, generator=torch.Generator().manual_seed(0))
    drawing = fk.plots.view_matrices(torch.zeros(6, 1, 8, 8), {"a": matrix}, {"b": matrix.T})
    cosines, probabilities = (ax for ax in drawing.axes if ax.images)
    np.testing.assert_array_equal(cosines.images[0].get_array(), matrix)
    np.testing.assert_array_equal(probabilities.images[0].get_array(), matrix.T)
    assert (cosines.images[0].get_clim(), probabilities.images[0].get_clim()) == ((-1, 1), (0, 1))
    outlined = [tuple(path.vertices[:4].mean(0)) for path in cosines.collections[0].get_paths()]
    assert outlined == [(3, 0), (4, 1), (5, 2), (0, 3), (1, 4), (2, 5)]


def run_of(method, accuracies, untrained=30.0, fingerprint="one"):
    return SimpleNamespace(
        method=method,
        history=pd.DataFrame({"round": range(1, len(accuracies) + 1), "accuracy": accuracies}),
        floors={"untrained": untrained},
        data={"fingerprint": fingerprint},
        settings={"label_fraction": 0.0, "evaluate_on": "validation"},
    )


def test_accuracy_curves_show_the_mean_the_spread_and_the_floors():
    seeds = [run_of("fedmoco", [40, np.nan, 50], 20), run_of("fedmoco", [44, np.nan, 58], 40)]
    (ax,) = fk.plots.accuracy_curves([*seeds, run_of("fedbyol", [41, 42])]).axes
    moco, byol, floor = ax.lines
    assert moco.get_xydata().tolist() == [[1, 42], [3, 54]] and byol.get_xydata().tolist() == [[1, 41], [2, 42]]
    assert (moco.get_label(), moco.get_color()) == ("fedmoco (2 seeds)", fk.plots.colour("fedmoco"))
    assert list(floor.get_ydata()) == [30, 30] and ax.get_ylabel() == "validation accuracy (%)"
    (band,) = ax.collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(54 + np.std([50, 58], ddof=1))
    (ax,) = fk.plots.accuracy_curves(seeds[:1], round_zero=True).axes
    assert ax.lines[0].get_xydata().tolist() == [[0, 20], [1, 40], [3, 50]]


def test_score_bars_start_at_zero_with_the_floors_in_grey():
    (ax,) = fk.plots.score_bars({"fedcl": 72.0}, {"pixels": 70.0, "labels_only": 68.5}).axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["floor: raw pixels", "floor: labels only", "fedcl"]
    assert [bar.get_width() for bar in ax.patches] == [70, 68.5, 72] and ax.get_xlim() == (0, 100)
    assert [len(set(bar.get_facecolor()[:3])) == 1 for bar in ax.patches] == [True, True, False]


def test_a_users_names_are_drawn_as_text():
    name, image = r"_$\nonsense{$", torch.zeros(2, 1, 8, 8)  # as a formula, it cannot be drawn
    drawings = [
        fk.plots.image_grid(image, captions=[name], rows=[name], title=name),
        fk.plots.client_classes(torch.ones(2, 1), [name], name),
        fk.plots.view_matrices(image, {name: torch.eye(2)}),
        fk.plots.accuracy_curves([run_of(name, [1, 2])], name),
        fk.plots.score_bars({name: 1}, {name: 1}, name),
    ]
    assert all(pixels(drawing._repr_png_()).std() > 0 for drawing in drawings)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda: fk.plots.image_grid([]), "at least one image"),
        (lambda: fk.plots.image_grid(torch.zeros(2, 8, 8, 3)), "C x H x W"),
        (lambda: fk.plots.image_grid(torch.zeros(2, 1, 8, 8), columns=0), "columns"),
        (lambda: fk.plots.client_classes(torch.ones(2, 3), ["a"]), "a name for each class"),
        (lambda: fk.plots.view_matrices(torch.zeros(4, 1, 8, 8), {"a": torch.eye(2)}), "4 x 4"),
        (lambda: fk.plots.accuracy_curves([]), "no results"),
        (lambda: fk.plots.accuracy_curves([run_of("a", [1]), run_of("a", [1], fingerprint="two")]), "floors"),
    ],
)
def test_bad_input_names_its_cause(draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw()


def test_runs_side_by_side_share_the_scale_of_every_measure_but_the_loss():
    live = fk.widgets.LiveCurve(measures=("loss", "drift"))
    for name, level in (("plain", 60), ("with FedX", 40)):
        live(name, [{"round": t, "loss": level / t, "drift": level + t} for t in (1, 2)])
    scales = [ax.get_ylim() for ax in live.figure().axes]
    assert scales[0] != scales[1] and scales[2] == scales[3]
    assert scales[2][0] < 41 and scales[2][1] > 62
