"""What a user knows about a rule."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from icrl.constraints.rules.edges import Leeway
from icrl.core.errors import InputError, unknown
from icrl.core.parsing import checked_features
from icrl.core.spaces import Spaces, input_name, symbol
from icrl.settings.schema import Settings


class Knowledge(NamedTuple):
    """Inputs go by their symbols."""

    features: Mapping[str, str] = {}
    never_worse: Mapping[str, int] = {}  # 1 where higher values are never worse, or -1
    inputs: Collection[str] | None = None  # that the rule may use
    leeway: Leeway = Leeway()


def knowledge_of(settings: Settings, spaces: Spaces, violating_share: float) -> Knowledge:
    rules, allowed = settings.rules, settings.constraint.inputs
    sides = {input_name(name): 1 if side == "higher" else -1 for name, side in rules.never_worse.items()}
    for name in sides.keys() - set(spaces.input_names):
        raise InputError(f"'rules.never_worse': {unknown('input', name, spaces.input_names)}")
    return Knowledge(
        checked_features(rules.features, spaces.symbols),
        {symbol(name): side for name, side in sides.items()},
        allowed and set(map(symbol, allowed)),
        Leeway(rules.coverage or 1.0, violating_share),
    )
