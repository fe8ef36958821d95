"""Find the class of a network by its name, and read the networks of constraints and policies from files."""

import sys
from pathlib import Path
from typing import Any

from icrl.agents.neural_policy import NeuralPolicy
from icrl.agents.policy import Policy
from icrl.agents.remembering_policy import RememberingPolicy
from icrl.agents.table_policy import TablePolicy
from icrl.constraints.likelihood.classifiers import B2CL, GACL
from icrl.constraints.likelihood.irc import IRC
from icrl.constraints.likelihood.meicrl import MEICRL
from icrl.constraints.likelihood.model import ConstraintModel
from icrl.constraints.likelihood.uaicrl import UAICRL
from icrl.constraints.likelihood.vicrl import VICRL
from icrl.core.errors import InputError, unknown
from icrl.core.spaces import Spaces
from icrl.core.torch_files import load_module
from icrl.envs.own.sources import imported
from icrl.language.memory import Memory
from icrl.runs import folder, migrations
from icrl.settings.schema import ConstraintSettings, PPOSettings

MODELS: dict[str, type[ConstraintModel]] = {model.kind: model for model in (MEICRL, VICRL, UAICRL, IRC, B2CL, GACL)}


def model_class(name: str) -> type[ConstraintModel]:
    """A built-in model, or a user's as `module:Class`."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        if name.lower() not in MODELS:
            raise InputError(f"{unknown('model', name, MODELS)} For your own, write module:Class.")
        return MODELS[name.lower()]
    found = getattr(imported(module), attribute, None)
    if not (isinstance(found, type) and issubclass(found, ConstraintModel)) or found.loss is ConstraintModel.loss:
        raise InputError(f"'{name}' is not a subclass of icrl.ConstraintModel with a `loss`. Name one that is.")
    return type(attribute, (found,), {"kind": name})  # so that its files name it as it was found


def read_network(file: Path, trust: bool) -> ConstraintModel:
    """Read a network constraint. A user's module is imported only with `trust`, and only if the costs depend on it."""

    def build(spaces: Spaces, about: dict[str, Any]) -> ConstraintModel:
        module = str(about["model"]).rpartition(":")[0]
        settings = ConstraintSettings(**about["settings"])
        if module and module not in sys.modules:
            if folder.holds_module(file.parent, module):
                raise InputError(f"{file}: names the module '{module}' beside it, which is not run. Move it elsewhere.")
            if about.get("like") in (*MODELS, "plain"):
                like = MODELS.get(about["like"], ConstraintModel)
                return type("Stored", (like,), {"kind": about["model"]})(spaces, settings)
            if not trust:
                raise InputError(
                    f"{file}: needs the module {module!r}, which is not run unless you ask. "
                    "If you trust it, give --trust, or in Python trust=True, or import it first."
                )
        return model_class(about["model"])(spaces, settings)

    return load_module(file, "constraint", build)


def read_policy(path: Path) -> Policy:
    """Read a run folder or its policy file."""
    folder.check_has_agent(path)

    def build(spaces: Spaces, about: dict[str, Any]) -> Policy:
        if "memory" in about:
            memory = Memory.from_json(migrations.memory_description(about.pop("memory")), spaces.symbols)
            return RememberingPolicy(build(memory.added_to(spaces), about), memory, spaces)
        if "settings" not in about:
            return TablePolicy(spaces)
        return NeuralPolicy(spaces, PPOSettings(**about["settings"]), about.get("bounded", False))

    return load_module(path / folder.POLICY if path.is_dir() else path, "policy", build)
