"""Print docs/settings.md, from the settings' own help text."""

import json
from collections.abc import Iterator

from icrl.settings.schema import Section, Settings

INTRODUCTION = """# Settings

`python scripts/settings_page.py > docs/settings.md` writes this page.

Later layers win: these defaults, the task's file and the method's in `configs/`, `--preset`, `--config FILE`,
`--set KEY=VALUE`, and flags such as `--seed`. A run's `config.yaml` holds the result, and works as a `--config`.
A run of 4M steps or more without a preset also takes the task's `long` settings, where it has any.
An unknown key is an error that names the nearest one.

```yaml
task: noisy-ant
method: uaicrl
dlpo: {head: spline, level: 0.9}
multiplier.kind: pid
```"""


def table(section: type[Section], title: str, prefix: str = "") -> Iterator[str]:
    yield f"\n## {title}\n\n| key | default | meaning |\n|---|---|---|"
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from table(type(field.default), name, f"{name}.")
        else:
            default = (
                "required"
                if field.is_required()
                else json.dumps(field.get_default(call_default_factory=True)).strip('"')
            )
            yield f"| `{prefix}{name}` | {default} | {field.description} |"


if __name__ == "__main__":
    print(INTRODUCTION, *table(Settings, "The run"), sep="\n")
