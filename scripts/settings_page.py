"""Print docs/settings.md, from the settings' own help text."""

import json
from collections.abc import Iterator

from icrl.settings.fields import Section
from icrl.settings.schema import Settings

INTRODUCTION = """# Settings

A run's settings come from several layers, and a later layer wins. In order, they are the defaults on this page,
the task's and the method's files in `configs/`, `--preset`, `--config FILE`, `--set KEY=VALUE`,
and flags such as `--seed`. The run's `config.yaml` holds the result, and giving it as `--config` repeats the run.

A run of 4M steps or more without a preset can also take the task's [`long` sizes](speed.md#on-the-cpu) for its agent.
An unknown key is an error that names the nearest one. The sections `constraint`, `flow` and `safeguards` are mostly
for the methods that learn a network. If you set such a key, or the preset `paper` or `unguarded`,
you must also name the method.

A config file may nest its keys, or join them with dots:

```yaml
task: noisy-ant
method: uaicrl
dlpo: {head: spline, level: 0.9}
multiplier.kind: pid
```

`python scripts/settings_page.py > docs/settings.md` writes this page from the settings' help text."""


FIRST = (
    *("task", "demos", "method", "steps", "minutes", "rule_only", "seed", "threads", "device"),
    *("rule_file", "rules.features", "rules.never_worse", "rules.coverage", "constraint.inputs", "known_costs"),
    *("enforcement", "violation_rate", "env.options", "env.horizon"),
)
HEADER = "| key | default | meaning |\n|---|---|---|"


def row(key: str) -> str:
    *sections, name = key.split(".")
    field = (type(Settings.model_fields[sections[0]].default) if sections else Settings).model_fields[name]
    default = "required" if field.is_required() else json.dumps(field.get_default(call_default_factory=True))
    return f"| `{key}` | {default.strip(chr(34))} | {field.description} |"


def table(section: type[Section], title: str, prefix: str = "") -> Iterator[str]:
    yield f"\n### {title}\n\n{section.__doc__}\n\n{HEADER}"
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from table(type(field.default), name, f"{name}.")
        elif prefix + name not in FIRST:
            yield row(prefix + name)


if __name__ == "__main__":
    print(INTRODUCTION, f"\n## What you are likely to set\n\n{HEADER}", *map(row, FIRST), sep="\n")
    print("\n## The rest", *table(Settings, "The run"), sep="\n")
