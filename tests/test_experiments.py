"""Tables, verdicts and saved results, on made-up records whose right answers are known."""

import csv
import dataclasses
import io
import statistics
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedlab_kit as fk
from fedlab_kit import scales
from fedlab_kit.experiments import EXPERIMENTS, data_sets, pages, records, running, text
from fedlab_kit.experiments.grid import Request
from fedlab_kit.runs import DataCard, Result, Store
from fedlab_kit.runs.result import record_of

ROOT = Path(__file__).parents[1]
PAIR = ["fedsimclr", "fedsimclr+fedx"]
AWKWARD = ["=1+1", "$x_1$", "<b>", "50%_off", "_a|b*"]


def card(name, fingerprint=None):
    stand_in = name in data_sets.STAND_IN_FOR.values()
    return DataCard(name, "Made up.", fingerprint or name, (3, 32, 32), ("a", "b"), 50_000, 10_000, stand_in)


def made_up(plan, score):
    """A record that ends at `score`. Its best round is 1 higher, its students 2 and 4, and its floors 10, 20, 30."""
    record = record_of(plan, {})
    history = [{"round": round, "bytes_sent": 2_000_000} for round in (1, 2, 3, 4)]
    for round, lift in ((1, -7), (3, 1), (4, 0)):
        history[round - 1] |= {"accuracy": score + lift, "drift_angle": score / round, "class_angle": score + round}
    for role, stage in record["stages"].items():
        lifts = (2, 4) if role == "distill" else (0, 0)
        clients = [{"client": "0", "images": 1, "global_model": score, "accuracy": score + lift} for lift in lifts]
        accuracy = {"pixels": 10, "untrained": 20, "labels_only": 30}.get(role, score)
        stage["summary"] = {"accuracy": accuracy, "clients": clients, "seconds": 1.0}
    record["stages"]["train"]["history"] = history
    return Result(record)


def ship(id, score, on=None, own=False, **request):
    """Save `score(cell, seed)` for each cell of an experiment, with the kit's results or in the user's store."""
    for cell in fk.reproduce(id, **request).cells:
        for seed in cell.plans:
            changes = cell.changes | {"seed": seed}
            plan = records.plan_for(cell.row.method, on or card(cell.plan.data.name), cell.plan.scale, changes)
            if own:
                Store().write_record(made_up(plan, score(cell, seed)).record)
            else:
                records.save(made_up(plan, score(cell, seed)), changes)


@pytest.fixture
def nothing_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SAVED", tmp_path / "saved")
    records.SAVED.mkdir()
    monkeypatch.setattr(running, "run_many", lambda *_, **__: pytest.fail("trained unasked"))
    monkeypatch.setattr(fk.data, "load", lambda *_, **__: pytest.fail("read a data set"))
    return records.SAVED


def at(found, row, column, data=""):
    frame = found.summary
    (cell,) = frame[(frame.row == row) & (frame.column == column) & frame.data.str.startswith(data)].itertuples()
    return cell


def fedx_gains(cell, seed):
    return 50 + 3 * seed + (2 + 0.1 * seed) * cell.plan.name.endswith("+fedx")


def test_every_saved_result_still_matches_its_plan():
    assert not records.stale(), "Run `python -m fedlab_kit.experiments prune`, then save these runs again."


def test_every_planned_run_is_saved():
    found, _ = running.gather(EXPERIMENTS, Request(), records.folders(own=False))
    assert {each.id: each.runs for each in found if each.runs[0] < each.runs[1]} == {}


def test_committed_figures_and_ledger_are_current():
    advice = "is stale. Run `python -m fedlab_kit.experiments publish`."
    found, _ = running.gather(EXPERIMENTS, Request(), records.folders(own=False))
    for each in found:
        if each.cells:
            assert (ROOT / "figures" / f"{each.id}.csv").read_text("utf-8") == each.to_csv(), f"{each.id} {advice}"
        assert (ROOT / "figures" / f"{each.id}.png").exists() == each.has_picture, f"{each.id} {advice}"
    page = (ROOT / "docs" / "reproduction.md").read_text("utf-8")
    assert page == pages.with_ledger(page, found), f"The ledger {advice}"


def test_without_runs_every_cell_and_claim_is_pending(nothing_saved):
    table = fk.reproduce("fedx-table5")
    assert len(table.frame) == 60 and table.frame["mean"].isna().all() and table.frame.published.notna().all()
    assert set(table.tables["SVHN"]["last, ours"]) == {"pending"}
    ledger = fk.experiments.ledger()
    assert len(ledger) == sum(len(experiment.claims) for experiment in EXPERIMENTS.values())  # no label is misspelt
    assert set(ledger.verdict) == {"pending"}


def test_cells_floors_and_verdicts_fill_in_as_records_arrive(nothing_saved):
    ship("fedx-table5", fedx_gains, methods=PAIR, data="cifar10", seeds=[0])
    table = fk.reproduce("fedx-table5")
    assert table.tables["CIFAR-10"].iloc[1].tolist()[:3] == ["FedSimCLR + FedX", "52.00 (1)", "56.88 ± 0.72"]
    assert table.claims.verdict.tolist()[:2] == ["unclear", "pending"]

    ship("fedx-table5", fedx_gains, methods=PAIR, data="cifar10", seeds=[1, 2])
    table = fk.reproduce("fedx-table5")
    last, best = at(table, "FedSimCLR", "last", "CIFAR"), at(table, "FedSimCLR", "best", "CIFAR")
    assert (last.mean, last.std, last.seeds, last.planned_seeds, last.published) == (53, 3, 3, 5, 51.31)
    assert (best.mean, best.published) == (54, 52.88)
    assert [at(table, f"Floor: {name}", "last").mean for name in ("pixels", "untrained")] == [10, 20]
    claim = table.claims.iloc[0]  # unpaired, a gain of 2 would drown in a spread of 3
    assert (claim.verdict, claim.seeds, claim["mean"]) == ("holds", 3, pytest.approx(2.1))
    assert "pending (2 of 10 compared)" in table.to_markdown()
    assert at(fk.reproduce("fedx-table6"), "FedSimCLR", "last", "CIFAR").mean == 53  # the same runs


def test_a_column_without_runs_has_pending_floors(nothing_saved):
    ship("fedcl-table1", fedx_gains, seeds=0, label_fraction=0.01)
    table = fk.reproduce("fedcl-table1").tables["CIFAR-10"]
    assert table["10% labels, ours"].tolist() == ["pending"] * 7 and table["1% labels, ours"].iloc[-1] == "30.00 (1)"


def test_fedcl_tables_read_personalised_or_global_accuracy(nothing_saved):
    for id in ("fedcl-table1", "fedcl-table3"):
        ship(id, lambda cell, seed: 60, methods="fedcl", data="cifar10", seeds=0)
    table1, table3, figure9 = map(fk.reproduce, ("fedcl-table1", "fedcl-table3", "fedcl-figure9"))
    assert at(table1, "FedCL", "1% labels").mean == 63
    assert at(table1, "W/O personalised distillation", "1% labels").mean == 60
    assert at(table3, "FedCL", "fine-tuned", "CIFAR").mean == 60
    assert [at(figure9, row, "10% labels").mean for row in ("Distilled", "Fine-tuned")] == [63, 60]
    floors = table3.frame[table3.frame.method == "labels_only"]
    assert floors.column.tolist() == ["fine-tuned"]


@pytest.mark.parametrize("scale", ["laptop", "paper"])
@pytest.mark.parametrize("id", ["fedcl-table1", "fedcl-figure7", "fedcl-figure8", "fedx-ablation", "ours-fedx-gain"])
def test_each_cell_is_a_run_of_its_own(nothing_saved, id, scale):
    cells = fk.reproduce(id, scale, seeds=0).cells
    assert len({(cell.panel.title, cell.plan.key) for cell in cells}) == len(cells)


@pytest.mark.parametrize("change", ["setting", "revision", "images"])
def test_a_changed_scale_or_revision_makes_a_cell_pending_and_its_record_stale(nothing_saved, monkeypatch, change):
    ship("ours-fedx-gain", fedx_gains, seeds=0)
    assert fk.reproduce("ours-fedx-gain").runs[0] == 18 and not records.stale()
    if change == "revision":
        monkeypatch.setattr(fk.methods.FedSimCLR, "revision", 99)
    else:
        monkeypatch.setitem(
            scales.SMALL_SCALES["laptop"]["fedx"], "rounds" if change == "setting" else "train_images", 777
        )
    assert fk.reproduce("ours-fedx-gain").runs[0] == 0 and len(records.stale()) == 18


def test_a_column_never_mixes_a_stand_in_with_the_real_set(nothing_saved):
    ship("fedx-table7", lambda cell, seed: 40, on=card("imagenette-64"), seeds=[0, 1])
    ship("fedx-table7", lambda cell, seed: 70, on=card("imagenette"), own=True, seeds=[2])
    table = fk.reproduce("fedx-table7")
    assert (at(table, "FedSimCLR", "last").mean, at(table, "FedSimCLR", "last").seeds) == (40, 2)
    assert "imagenette-64 (a stand-in for Imagenette)" in table.to_html()
    assert "unclear at this scale (with stand-in data)" in pages.ledger([table])
    assert at(fk.reproduce("fedx-table7", data="imagenette"), "FedSimCLR", "last").mean == 70
    assert {cell.plan.data.name for cell in fk.reproduce("fedx-table7", "paper").cells} == {"imagenette"}
    with pytest.raises(ValueError, match="stand-in"):
        fk.reproduce("fedx-table7", "paper", data="imagenette-64")


@pytest.mark.parametrize("has_stand_in, retrain, name, runs", [
    (True, False, "imagenette-64", 4), (True, True, "imagenette-64", 6), (False, False, "imagenette", 6),
])  # fmt: skip
def test_what_is_trained_and_on_which_images(nothing_saved, monkeypatch, capsys, has_stand_in, retrain, name, runs):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 40, 8, 8, 3), dtype=np.uint8)
    sets = {
        called: dataclasses.replace(fk.data.from_arrays(images, np.arange(40) % 2), name=called)
        for called, images in zip(["imagenette", "imagenette-64"], pixels, strict=True)
    }
    ship("fedx-table7", lambda cell, seed: 40, on=DataCard.of(sets["imagenette-64"]), seeds=0)
    trained = []
    monkeypatch.setattr(fk.data, "load", sets.get)
    monkeypatch.setattr(fk.data, "names", lambda: ["imagenette-64"] * has_stand_in)
    monkeypatch.setattr(running, "run_many", lambda plans, *_, **__: trained.extend(plans))
    fk.reproduce("fedx-table7", train=not retrain, retrain=retrain)
    assert [plan.data.name for plan in trained] == [name] * runs
    assert [plan.settings.seed for plan in trained] == [0, 0, 1, 1, 2, 2][-runs:]
    assert f"Missing runs: {runs}." in capsys.readouterr().err


def test_a_damaged_or_unfinished_record_is_pending(nothing_saved):
    ship("fedx-table7", fedx_gains, own=True, seeds=[0, 1])
    damaged, unfinished, *_ = sorted((Store().folder / "runs").glob("*.json"))
    damaged.write_text("{")
    record = Store().read_record(unfinished.stem)
    record["stages"]["train"]["summary"] = None
    Store().write_record(record)
    assert fk.reproduce("fedx-table7").runs == (2, 6)


def test_saved_gives_one_seed_or_all(nothing_saved):
    ship("fedx-table5", fedx_gains, methods=PAIR, data="cifar10", seeds=[0, 2])
    assert fk.experiments.saved("fedsimclr", "cifar10", seed=2).accuracy == 56
    assert [result.accuracy for result in fk.experiments.saved_seeds("fedsimclr+fedx", "cifar10")] == [52, 58.2]
    with pytest.raises(ValueError, match=r"saved seeds are \[0, 2\]"):
        fk.experiments.saved("fedsimclr", "cifar10", seed=1)
    with pytest.raises(ValueError, match="'rounds': 777"):
        fk.experiments.saved("fedsimclr", "cifar10", rounds=777)


def test_a_setting_changes_rows_that_have_it_and_picks_among_columns(nothing_saved):
    cells = fk.reproduce("fedcl-table1", label_fraction=0.1, views="crop", seeds=0).cells
    assert {cell.column.label for cell in cells} == {"10% labels"}
    assert [cell.plan.settings.views for cell in cells] == ["simclr", "crop", "crop", "crop"]
    plain, _, with_fedx, _ = fk.reproduce("fedx-table7", true_jsd=True, seeds=0).cells
    assert with_fedx.plan.settings.options["true_jsd"] and "true_jsd" not in plain.changes


@pytest.mark.parametrize("arguments, message", [
    (dict(id="fedx-tabel5"), "Did you mean 'fedx-table5'"), (dict(scale="laptp"), "Did you mean 'laptop'"),
    (dict(methods="fedsimclrr"), "Did you mean 'fedsimclr'"), (dict(round=3), "Did you mean 'rounds'"),
    (dict(seeds=[]), "seeds is empty"), (dict(seeds=[0.5]), "whole number"), (dict(seed=1), "seeds"),
    (dict(rounds=0), "rounds must be"), (dict(label_fraction=0.3), "no column with that value"),
    (dict(data=["svhn", "svhn-recropped"]), "name of its own"), (dict(methods=["fedu", "fedu"]), "Two rows"),
])  # fmt: skip
def test_bad_requests_are_refused_before_any_data_is_read(nothing_saved, arguments, message):
    with pytest.raises(ValueError, match=message):
        fk.reproduce(**{"id": "fedcl-table1", "train": True} | arguments)


def test_paper_scale_is_costed_without_data(nothing_saved):
    runs = running.cost([fk.reproduce("fedx-table5", "paper", methods=PAIR, seeds=0)])
    assert runs.data.tolist() == ["cifar10"] * 2 + ["svhn"] * 2 + ["fashion-mnist"] * 2
    assert runs.seconds[1] > runs.seconds[0] > 0 and (runs.memory_gib > 0).all()


def test_spread_is_the_sample_standard_deviation(nothing_saved):
    scores = np.random.default_rng(1).uniform(30, 60, 3).round(2)
    ship("fedx-table7", lambda cell, seed: scores[seed])
    assert at(fk.reproduce("fedx-table7"), "FedSimCLR", "last").std == pytest.approx(statistics.stdev(scores))


def test_users_text_stays_text_in_every_format():
    table = pd.DataFrame({"Method": AWKWARD})
    written = list(csv.reader(io.StringIO(text.csv(table.assign(mean=-1.5)))))
    assert written[1:] == [[name, "-1.5000"] for name in ["'=1+1", *AWKWARD[1:]]]

    seen = []
    parser = HTMLParser()
    parser.handle_data, parser.handle_starttag = seen.append, lambda tag, _: seen.append("" if tag == "span" else "\n")
    parser.feed(text.html("<i>", [("<u>", table)], ["<script>"]))
    assert {*AWKWARD, "<i>", "<u>", "<script>"} <= set("".join(seen).split())

    assert text.markdown_table(table).splitlines()[3:] == [
        r"| \$x\_1\$ |", r"| \<b\> |", r"| 50%\_off |", r"| \_a\|b\* |",
    ]  # fmt: skip
    latex = text.latex("a & b", [("", table)], [r"\input"])
    for escaped in (r"\$x\_1\$", r"\textless{}b\textgreater{}", r"50\%\_off", r"a \& b", r"\textbackslash{}input"):
        assert escaped in latex


def test_a_cell_gives_its_runs_and_scores_by_seed(nothing_saved):
    ship("fedx-table5", fedx_gains, methods=PAIR, data="svhn", seeds=[0, 2])
    table = fk.reproduce("fedx-table5")
    assert table.cell("FedSimCLR", "best", "svhn").values == {0: 51, 2: 57}
    assert table.cell("FedSimCLR + FedX", data="svhn").results[2].accuracy == 58.2
    assert table.cell("FedSimCLR").values == {}  # the first data set is CIFAR-10
    with pytest.raises(ValueError, match=r"Unknown column 'lest'\. Did you mean 'last'"):
        table.cell("FedU", "lest")
    with pytest.raises(ValueError, match="Unknown row"):
        fk.reproduce("fedcl-figure1").cell("FedCL")


def test_published_numbers_keep_the_real_sets_name_beside_a_stand_in(nothing_saved):
    ship("fedx-table7", fedx_gains, on=card("imagenette-64"), seeds=0)
    assert fk.reproduce("fedx-table7").published["Imagenette"].to_dict() == {
        "last": {"FedSimCLR": 81.5, "FedSimCLR + FedX": 86.17},
        "best": {"FedSimCLR": 81.5, "FedSimCLR + FedX": 86.57},
    }


def test_a_plot_draws_only_what_has_runs_and_names_the_rest(nothing_saved):
    ship("fedx-table5", fedx_gains, methods=PAIR, data="cifar10", seeds=0)
    found = fk.reproduce("fedx-figure7")
    assert [ax.get_title() for ax in found.figure.axes] == ["FedSimCLR, CIFAR-10"]
    assert "Pending, and not drawn: FedMoCo; FedBYOL; FedProtoCL; FedU; SVHN; Fashion-MNIST." in found.notes
    assert "train=True" in found.notes[1] and found.frame.panel.nunique() == 5
    ship("fedx-table5", fedx_gains, methods="fedu", data="svhn", seeds=0)
    assert len(fk.reproduce("fedx-figure7").figure.axes) == 4


def test_a_notebook_gets_a_plot_as_a_picture_and_its_numbers_as_text(nothing_saved, monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda what, **_: shown.append(what))
    fk.reproduce("fedx-ablation")._ipython_display_()
    assert len(shown) == 1 and "left out (pending)" in shown.pop()["text/html"]
    ship("fedx-ablation", fedx_gains, seeds=0)
    fk.reproduce("fedx-ablation")._ipython_display_()
    picture, words = shown
    assert picture.axes and "base64" not in words["text/html"] and "52.00 (1)" in words["text/plain"]


def test_claims_that_name_no_data_set_say_which_they_were_judged_on(nothing_saved):
    assert "The claims are judged on SVHN alone." in fk.reproduce("fedcl-table1", data=["svhn", "cifar10"]).notes
    assert not any("alone" in note for note in fk.reproduce("fedcl-table3").notes)
