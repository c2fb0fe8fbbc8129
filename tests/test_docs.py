import inspect
import re
import runpy
from pathlib import Path
from statistics import fmean, stdev

import pytest
from typer.main import get_command

import fedlab_kit as fk
from fedlab_kit.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", ["running", "store", "models", "own-method", "reference", "views"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    """Blocks marked `python` are run in order, as in a notebook. One marked `py` needs a cluster."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_settings_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/settings_page.py"


def test_every_method_is_documented():
    text = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    assert [name for name in fk.methods.METHODS if f"`{name}`" not in text] == []


def test_the_reference_has_every_public_name_and_command():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [f"`fk.{name}`" for name in dir(fk)] + [f"`fedlab-kit {name}" for name in get_command(app).commands]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize(
    ("method", "data", "score", "floor", "settings"),
    [
        ("fedsimclr", "cifar10", "accuracy", "untrained", {}),
        ("fedsimclr+fedx", "cifar10", "accuracy", "untrained", {}),
        ("fedcl", "cifar10", "personalised", "labels_only", {}),
        ("fedcl", "cifar10", "personalised", "labels_only", {"label_fraction": 0.1}),
        ("speedrun", "cifar10", "accuracy", "untrained", {}),
        ("speedrun", "fashion-mnist", "accuracy", "untrained", {}),
        ("speedrun", "svhn-recropped", "accuracy", "untrained", {}),
        ("speedrun-fedcl", "cifar10", "accuracy", "labels_only", {}),
    ],
)
def test_headline_figures_are_those_of_the_saved_runs(method, data, score, floor, settings):
    runs = fk.experiments.saved_seeds(method, data, **settings)
    both = [getattr(run, score) for run in runs], [run.floors[floor] for run in runs]
    side_by_side = ".*".join(re.escape(f"{fmean(scores):.1f}") for scores in both)
    assert re.search(side_by_side, (ROOT / "README.md").read_text(encoding="utf-8"))
    if method.startswith("speedrun"):
        page = (ROOT / "docs" / "speedrun.md").read_text(encoding="utf-8")
        assert all(f"{fmean(scores):.2f} ± {stdev(scores):.2f}" in page for scores in both)


@pytest.mark.parametrize(
    "function", [fk.runs.estimate, fk.runs.stored, fk.scales.differences, fk.plots.accuracy_curves]
)
def test_help_shows_a_signature_whose_types_are_imported_late(function):
    assert re.search("DataFrame|Result", str(inspect.signature(function)))


def test_the_readme_counts_the_ledgers_verdicts():
    count = fk.experiments.ledger().verdict.value_counts()
    tally = f"{count['holds']} holds at this scale, {count['reversed']} are reversed and {count['unclear']} are unclear"
    assert f"{count.sum()} claims, {tally}" in (ROOT / "README.md").read_text(encoding="utf-8")
