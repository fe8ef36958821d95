"""The MuJoCo models that Gymnasium ships, with a name for every observation and action."""

from icrl.core.spaces import Spaces
from icrl.core.types import Array
from icrl.envs.physics import Robot


def _spaces(dt: float, root: tuple[str, ...], joints: tuple[str, ...], motion: tuple[str, ...] | None = None) -> Spaces:
    """`motion` names the root's velocities, where they differ from its positions."""
    velocities = tuple(f"v{name}" if len(name) == 1 else f"{name}_velocity" for name in (motion or root) + joints)
    return Spaces(root + joints + velocities, tuple(f"{name}_torque" for name in joints), dt=dt)


def _walker_has_fallen(observations: Array) -> Array:
    height, pitch = observations[:, 1], observations[:, 2]
    return (height <= 0.8) | (height >= 2) | (abs(pitch) >= 1)


CHEETAH = Robot(
    "half_cheetah.xml",
    "HalfCheetah-v5",
    _spaces(
        0.05, ("x", "z", "pitch"), ("back_thigh", "back_shin", "back_foot", "front_thigh", "front_shin", "front_foot")
    ),
    frame_skip=5,
    reset_noise=0.1,
    normal_reset_velocity=True,
)

_ANT_JOINTS = tuple(f"{joint}_{leg}" for leg in (1, 2, 3, 4) for joint in ("hip", "ankle"))
_ANT = _spaces(0.05, ("x", "y", "z", "qw", "qx", "qy", "qz"), _ANT_JOINTS, ("x", "y", "z", "roll", "pitch", "yaw"))
ANT = Robot(
    "ant.xml",
    "Ant-v5",
    # The model lists the fourth leg's motors first.
    Spaces(_ANT.observation_names, _ANT.action_names[6:] + _ANT.action_names[:6], dt=_ANT.dt),
    frame_skip=5,
    reset_noise=0.1,
    normal_reset_velocity=True,
    from_above=True,
)

WALKER = Robot(
    "walker2d.xml",
    "Walker2d-v5",
    _spaces(
        0.008, ("x", "z", "pitch"), ("right_thigh", "right_shin", "right_foot", "left_thigh", "left_shin", "left_foot")
    ),
    frame_skip=4,
    reset_noise=0.005,
    has_fallen=_walker_has_fallen,
)

SWIMMER = Robot(
    "swimmer.xml",
    "Swimmer-v5",
    _spaces(0.04, ("x", "y", "yaw"), ("front_joint", "back_joint")),
    frame_skip=4,
    reset_noise=0.1,
    view_width=8,
    from_above=True,
)

PENDULUM = Robot(
    "inverted_pendulum.xml",
    "InvertedPendulum-v5",
    Spaces(("x", "angle", "vx", "angle_velocity"), ("force",), action_limit=3.0, dt=0.04),
    frame_skip=2,
    reset_noise=0.01,
    has_fallen=lambda observations: abs(observations[:, 1]) > 0.2,
    view_width=2.6,
    has_friction=False,
)
