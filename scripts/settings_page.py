"""Write docs/settings.md from the settings' own declarations: python scripts/settings_page.py"""

import dataclasses
from pathlib import Path

import fedlab_kit as fk
from fedlab_kit.settings.groups import SHARED

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
INTRODUCTION = """\
# Settings

Give any of these to `fk.run` as a keyword, or to the command as `--set NAME=VALUE`. The [scale](running.md#scales) and
the method choose the rest: `fk.scales.settings_for(method, scale)` shows the values, and so does `result.settings`.
Giving `beta`, `delta`, `gamma` or `classes_per_client` also selects a partition that reads it.

`python scripts/settings_page.py` writes this page.
"""


def table(title: str, fields: dict[str, dataclasses.Field]) -> str:
    rows = [f"\n## {title}\n", "| Setting | Meaning | Values |", "|---|---|---|"]
    for name, field in fields.items():
        rules = field.metadata
        bounds = [f"{word.replace('_', ' ')} {bound:,}" for word, bound in rules["bounds"].items()]
        values = [f"`{choice}`" for choice in rules["choices"]] or [rules["kind"].__name__, *bounds]
        rows.append(f"| `{name}` | {rules['doc']} | {', '.join(values)} |")
    return "\n".join(rows) + "\n"


def page() -> str:
    sections, left = [INTRODUCTION], dict(SHARED)
    for group in reversed(fk.Settings.__bases__):
        sections.append(table(group.__doc__.rstrip("."), {f.name: left.pop(f.name) for f in dataclasses.fields(group)}))
    sections.append(table("The whole run", left))
    for name, method in {"+fedx": fk.methods.FedX, **fk.methods.METHODS, **fk.methods.SPEEDRUNS}.items():
        if own := fk.settings.declared_on(method):
            sections.append(table(f"`{name}`", own))
    return "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
