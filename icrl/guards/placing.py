"""Whether a shield suits an environment: its inputs, its actions and its clock."""

from dataclasses import replace

from icrl.constraints.constraint import Constraint
from icrl.constraints.rules.rule import Rule
from icrl.core.errors import InputError
from icrl.core.spaces import Spaces
from icrl.guards.guides import Guides
from icrl.guards.matching import places
from icrl.guards.repertoire import Repertoire
from icrl.guards.shield import Shield
from icrl.language.specification import SAME_RATE


def columns_in(spaces: Spaces, constraint: Constraint, whose: str) -> list[int]:
    """A shield looks ahead, so it needs every input of the run, and not only the rule's."""
    ours = constraint.spaces
    places(ours, spaces, constraint.inputs, whose)
    found = places(ours, spaces, ours.input_names, whose, "the shield needs to look ahead")
    if any((found[name] < spaces.observation_size) != (name in ours.observation_names) for name in found):
        raise InputError(f"{whose} has other actions than the run's {', '.join(ours.action_names)}. Check --action.")
    return [found[name] for name in ours.input_names]


def repertoire_in(spaces: Spaces, shield: Shield, whose: str) -> Repertoire:
    """Those of the shield's actions that an environment with these `spaces` takes."""
    offered, acted = (
        Repertoire.of(spaces),
        columns_in(spaces, shield.constraint, whose)[shield.spaces.observation_size :],
    )
    return shield.repertoire.within(
        {spaces.input_names[at]: offered[at - spaces.observation_size] for at in acted}, whose
    )


def on_clock(shield: Shield, dt: float | None, whose: str) -> Shield:
    """For steps of `dt` seconds, or of no stated time. The shield looks ahead in steps, so they must be its own."""
    rule = shield.constraint if isinstance(shield.constraint, Rule) else None
    step = rule.specification.step if rule else None
    own = shield.spaces.dt or step
    if is_clocked := rule is not None and rule.specification.is_clocked:
        own, dt = shield.memory.dt, dt or step
    if dt and own and abs(dt - own) > SAME_RATE * own:
        raise InputError(
            f"the shield was fitted for steps of {own:g} s, and those of {whose} take {dt:g} s. "
            "Give its rule's file a shield of its own, in that simulator or from a log at that rate."
        )
    if rule is None or not is_clocked or dt in (None, own):
        return shield
    guides = Guides(rule.on(replace(rule.spaces, dt=dt)), shield.guides.terms)
    return Shield(shield.parts._replace(guides=guides), shield.about)
