"""Every setting, with its default, its range and its help text."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import Spaces
from icrl.settings.columns import ColumnSettings
from icrl.settings.fields import (
    Count,
    Layers,
    Level,
    Names,
    NonNegative,
    Positive,
    Real,
    Section,
    Share,
    Whole,
    as_list,
    as_mapping,
    lowered,
)


class EnvSettings(Section):
    """These apply to your own environment."""

    options: dict[str, bool | int | float | str | None] = Field(default_factory=dict)
    """Keyword arguments for your own environment, such as `{exclude_current_positions_from_observation: false}`."""
    horizon: Annotated[Count, Field(le=100_000)] | None = None
    """The most steps in an episode. Null takes the environment's time limit, or 1,000 if it shows none."""
    observation_names: Names | None = None
    """A name for each number in the observation. Null takes the environment's attribute, or the recordings' names."""
    action_names: Names | None = None
    """A name for each number in the action, with the same default."""
    dt: Positive | None = None
    """The seconds that a step takes. Null takes the environment's attribute `dt`, or the recordings' clock."""
    timeout: Positive | None = None
    """Seconds after which a step counts as hung; a reset has four times as long. Null takes 30, or more if slow."""
    trial_steps: Annotated[Count, Field(le=100_000)] | None = None
    """Random steps that check the environment before a run. Null takes 2,000, or what fits into eight seconds."""


class PPOSettings(Section):
    """These set up PPO, which trains the agents `ppo-lag`, `dlpo` and `sb3-ppo`."""

    envs: Annotated[Count, Field(le=65_536)] = 64
    """Simulations stepped together."""
    rollout_steps: Annotated[Count, Field(ge=2, le=65_536)] = 64
    """Steps of each simulation between updates."""
    epochs: Count = 4
    """Passes over a rollout."""
    cost_epochs: Count | None = None
    """The most passes that the cost critic takes part in. Null is all."""
    minibatch: Annotated[Count, Field(ge=2)] = 1024
    """Steps in a gradient step."""
    learning_rate: Positive = 1e-3
    """Adam's learning rate at the start."""
    anneal: bool = True
    """Lower the learning rate in a straight line to zero at the end of the run."""
    discount: Annotated[Real, Field(gt=0, lt=1)] = 0.99
    """Discount of rewards and costs."""
    gae_lambda: Share = 0.92
    """The lambda of generalised advantage estimation (GAE) for rewards."""
    cost_gae_lambda: Share = 0.92
    """GAE's lambda for costs."""
    cost_scale_fading: Share = 0.0
    """The least weight of a new rollout in the costs' running scale, so that rare violations stay costly."""
    alive_bonus: NonNegative = 0.0
    """Added to each step's reward, fading to zero by mid-training. For tasks where falling pays at first."""
    idle_baseline: bool = False
    """Let the critic predict only what is earned beyond staying put. For tasks that pay for position."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1."""
    target_kl: Positive | None = None
    """Stop an update after an epoch whose KL exceeds 1.5 times this."""
    entropy_weight: NonNegative = 0.0
    """Weight of the entropy bonus."""
    bounds_weight: NonNegative = 0.0
    """Weight of a loss on a mean action beyond its range, from where no advantage could bring it back."""
    max_gradient_norm: Positive = 0.5
    """Limit on the gradient norm of the actor, and of each critic."""
    hidden: Layers = (64, 64)
    """Hidden layers of the actor and of each critic."""
    activation: Literal["relu", "tanh"] = "relu"
    """The activation function of those layers."""
    initial_log_std: Annotated[Real, Field(ge=-10, le=3)] = -1.2
    """The log of the action noise's standard deviation at the start."""
    final_log_std: Annotated[Real, Field(ge=-10, le=3)] | None = None
    """A cap on that log falls to this value, so that an agent can end near a bound. Null sets no cap."""
    input_sparsity: Annotated[Real, Field(ge=0, le=1)] = 0.0
    """A group lasso on the networks' inputs, as a share of the learning rate. It drops those that do not help."""
    squash_inputs: bool = True
    """Pass observations through sign(z) log(1 + abs(z)) before standardising them."""
    angles: Names | None = None
    """Observations in radians that the networks see within one turn, so that a rolling robot knows its pose."""
    one_hot: bool = False
    """Also give the networks a feature for each value of a discrete observation."""
    overlap: bool = False
    """Collect each rollout with the policy of one update ago, so that a spare core can update meanwhile."""
    published: bool = False
    """Take the published code's slower form of `ppo-lag`, unless a setting asks for something that it lacks."""
    compile: bool | None = None
    """Pass the losses through `torch.compile`. Null does so on the CPU, from 100,000 minibatches of 256 or more."""
    cuda_graphs: bool = True
    """On a GPU, replay each epoch as a CUDA graph."""


class SACSettings(Section):
    """These set up the agent `sb3-sac`."""

    replay_steps: Annotated[Count, Field(le=10_000_000)] = 200_000
    """Steps that the replay holds."""
    updates_per_step: Positive = 0.05
    """Gradient steps for each step of the environment."""
    batch_size: Annotated[Count, Field(le=65_536)] = 256
    """Steps in a gradient step."""
    learning_rate: Positive = 0.008
    """Adam's learning rate."""
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.05
    """How far the target critics move in each gradient step."""


class MultiplierSettings(Section):
    """The Lagrange multiplier weighs the cost against the reward, so that the agent keeps a budget."""

    kind: Literal["plain", "pid", "adam", "relative"] = "plain"
    """`plain` gradient ascent, `pid` control, `adam` on a softplus as published, or `relative` PI on its log."""
    initial: NonNegative = 0.1
    """The multiplier's value at the start."""
    learning_rate: NonNegative = 0.02
    """Step size, which is the integral gain of `pid` and `relative`."""
    max_excess: Positive = 1.0
    """Most that the cost counts as exceeding the budget, in the budget's unit."""
    proportional: NonNegative = 1.0
    """Proportional gain of `pid` and `relative`."""
    derivative: NonNegative = 0.5
    """Derivative gain of `pid`."""
    maximum: Positive = 10.0
    """The multiplier's upper limit."""
    budget: NonNegative | tuple[NonNegative, ...] = 0.005
    """Cost allowed: one number, or one for each of the K costs."""
    budget_unit: Literal["step", "episode", "discounted"] = "episode"
    """The budget is the mean cost of a step, of a full-length episode, or the discounted sum."""
    above_expert: bool = True
    """Add the expert's own learned cost to the budget, where it is not calibrated: a sigmoid is never 0."""


class ConstraintSettings(Section):
    """The first three apply to any learned constraint, and the others to one that is a network."""

    inputs: Names | None = None
    """Names of the inputs that the constraint may use. Null allows all."""
    task_inputs: Names | None = None
    """Observations that say which task an episode has, such as its goal. All tasks share the constraint."""
    soft: bool = False
    """Learn a budget that each episode may spend, in place of steps that are never allowed."""
    hidden: Layers = (32, 32)
    """Hidden layers of the constraint network."""
    weights_seed: Annotated[Whole, Field(ge=0, lt=2**63)] | None = None
    """Seed of its first weights, which every run then shares. Null draws them from the run's own seed."""
    scale_inputs: bool = True
    """Squash inputs and standardise them on the expert's. Otherwise they are only clipped to 20."""
    learning_rate: Positive = 0.01
    """Adam's learning rate."""
    learning_rate_decay: Annotated[Real, Field(gt=0, le=1)] = 1.0
    """Factor on the learning rate after each fit."""
    batches: Count = 40
    """Batches drawn in a fit."""
    batch_size: Count | None = 1024
    """Expert steps, and nominal steps (the agent's own), in a batch. Null takes all, as whole episodes."""
    iterations: Count = 10
    """Most gradient steps on one batch."""
    regulariser: NonNegative = 0.5
    """The penalty on forbidding anything, which the papers call delta."""
    importance_weights: bool = True
    """Reweight nominal steps as the model moves away from the one that the batch was drawn under."""
    forward_kl: Positive | None = 10.0
    """Leave a batch when the KL from the old model's trajectories to the new one's passes this."""
    reverse_kl: Positive | None = 2.5
    """Leave a batch when the KL from the new model's trajectories to the old one's passes this."""
    kl_in_logs: bool = True
    """Compute both from logarithms. The published code multiplies, and a product that overflows stops nothing."""
    weight_decay: NonNegative = 0.0
    """Adam's weight decay."""
    prior: tuple[Positive, Positive] = (0.9, 0.1)
    """VICRL: the Beta prior on feasibility."""
    cost_mode: Literal["mean", "sample", "var", "cvar"] = "mean"
    """VICRL: take the posterior's mean, a draw from it, or the VaR or CVaR of its lower tail."""
    confidence: Level = 0.9
    """VICRL: the confidence level of the VaR or CVaR. At 0.9, the tail is the lowest tenth."""
    dropout: Annotated[Real, Field(ge=0, lt=1)] = 0.1
    """UAICRL: share of hidden units that a mask drops."""
    masks: Annotated[Count, Field(le=256)] = 8
    """UAICRL: M, the number of masks."""
    entropy_weight: NonNegative = 0.01
    """UAICRL: alpha, the weight of the prediction's entropy."""
    correction: Literal["base", "l2"] = "base"
    """IRC: IRL-Base, clamped to [-20, 0], or the unclamped L2 form."""
    l2_weight: NonNegative = 0.1
    """IRC: weight of the squared correction of expert steps, in the L2 form."""
    own: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """The settings of your own method, such as `constraint.own.margin`. Its YAML gives their names and defaults."""

    def allowed_inputs(self, spaces: Spaces) -> tuple[str, ...] | None:
        """Give the inputs that the constraint may use, or None for all."""
        for name in self.inputs or ():
            if name not in spaces.input_names:
                raise InputError(f"'constraint.inputs': {unknown('input', name, spaces.input_names)}")
        if self.task_inputs is None:
            return self.inputs
        for name in self.task_inputs:
            if name not in spaces.observation_names:
                raise InputError(f"'constraint.task_inputs': {unknown('observation', name, spaces.observation_names)}")
        allowed = tuple(name for name in self.inputs or spaces.input_names if name not in self.task_inputs)
        if not allowed:
            raise InputError("'constraint.task_inputs' leaves the constraint no input. Name fewer.")
        return allowed


class RuleSettings(Section):
    """These say what you know of the rule, and how its agent trains."""

    features: Annotated[dict[str, str], BeforeValidator(as_mapping)] = Field(default_factory=dict)
    """Formulas that you suspect, by name, such as `{headway: gap/speed}`. A term may use one as it does an input."""
    never_worse: Annotated[
        dict[str, Annotated[Literal["lower", "higher"], BeforeValidator(lowered)]], BeforeValidator(as_mapping)
    ] = Field(default_factory=dict)
    """The side of an input that is never less safe, such as `{speed: lower, gap: higher}`."""
    coverage: Annotated[Real, Field(gt=0.5, le=1)] | None = None
    """Share of the expert's steps that the rule must allow. Null is all, outside the episodes that may violate."""
    precautions: bool = True
    """Hold the agent to limits that the expert keeps beside the rule. Without them it may earn more, and be unsafe."""
    agent_steps: Count | None = None
    """Most steps of the agent that trains under the rule. Null gives it all that the experiments leave."""


class LogSettings(Section):
    """These give `icrl infer` its evidence beside the expert's episodes."""

    bad: str | None = None
    """For `icrl infer`: a log of episodes that each break the rule, or a column that marks them."""
    reward: str | None = None
    """What the expert seeks, as a column or as a formula such as `-gap`."""
    others: str | None = None
    """A log of unknown safety. Its episodes that earn far more than the expert's count as bad."""
    group: str | None = None
    """A column whose groups are held out whole, where the episodes of one are not independent."""
    by: str | None = None
    """A column. The bounds are also given for each of its values."""


class DLPOSettings(Section):
    """The agent `dlpo` learns the distribution of its cost, and bounds a measure of risk."""

    head: Literal["fixed", "iqn", "spline"] = "fixed"
    """Fixed quantiles (QR), implicit quantiles, or a monotone spline."""
    quantiles: Annotated[Count, Field(ge=2, le=256)] = 16
    """N, the quantiles of each cost."""
    spline_bins: Annotated[Count, Field(ge=2, le=256)] = 8
    """Pieces of the spline."""
    hidden: Layers = (64, 64)
    """Hidden layers of the cost critic."""
    risk: Literal["mean", "var", "cvar"] = "cvar"
    """The measure of the discounted cost that the budget bounds."""
    level: Level = 0.75
    """Alpha: VaR and CVaR look at the costliest 1 - alpha."""
    huber: NonNegative = 0.02
    """The Huber loss's threshold, relative to the spread of the discounted cost. A large value learns expectiles."""


class ExactSettings(Section):
    """The agent `exact` plans on a gridworld's known transitions."""

    discount: Level | None = None
    """The planner's discount. Null takes the cube root of the grid's, so that a far goal outweighs a slip."""
    risk_sensitive: bool = False
    """Take `dlpo.risk` at `dlpo.level` of each step's cost, in place of its mean. On for `uaicrl` and `uaicrl-nda`."""


class PenaltySettings(Section):
    """These apply to an agent that pays a fixed penalty in place of a multiplier."""

    weight: NonNegative = 1.0
    """The fixed weight of IRC's and GACL's penalty. IRC with `sb3-sac` starts from 0.15."""
    scale_reward: bool = True
    """Divide the task's reward by its running standard deviation before taking off the penalty."""
    reward_unit: Positive | None = None
    """Divide the reward by this number instead. `icrl transfer` keeps the source's, so that a shift has effect."""


class FlowSettings(Section):
    """UAICRL adds trajectories from a generative flow network (GFlowNet) to its data."""

    enabled: bool = False
    """Add generated trajectories to the expert's and the nominal ones. On for `uaicrl` and `uaicrl-nrs`."""
    trajectories: Annotated[Count, Field(le=64)] = 4
    """Expert-like trajectories, and nominal-like ones, generated for a fit. Their steps count in `steps`."""
    share: Annotated[Real, Field(gt=0, le=0.5)] = 0.1
    """Most generated steps in each set, as a share of its real ones."""
    hidden: Layers = (64, 64)
    """Hidden layers of the flow and of the parent-state model."""
    learning_rate: Positive = 0.003
    """Adam's learning rate."""
    iterations: Count = 300
    """Gradient steps before each generation."""
    batch_size: Count = 128
    """Transitions in a gradient step."""
    candidates: Annotated[Count, Field(le=4096)] = 16
    """K, the sampled actions in an inflow or an outflow."""
    sampling_candidates: Annotated[Count, Field(le=4096)] = 64
    """Sampled actions among which a generated step chooses."""
    imitation: NonNegative = 1.0
    """Weight of the likelihood of recorded actions, beside flow matching."""


class RoundSettings(Section):
    """A method that learns a network alternates between fitting it and training the agent, in rounds."""

    count: Count = 10
    """Rounds of inference and training that share the steps left after exploring."""
    episodes: Annotated[Count, Field(le=10_000)] = 64
    """Nominal episodes given to each round of inference."""
    fresh_episodes: bool = False
    """Sample the nominal episodes anew, within `steps`. Otherwise they are the latest training episodes."""
    expert_starts: bool = False
    """Sample the nominal episodes from the starts nearest to the demonstrations' own. On for `pucl`."""


class SafeguardSettings(Section):
    """These are our additions to the published methods. Negative samples are the steps that count as unsafe."""

    filter_evidence: bool = True
    """Explore first, and take as negative samples only steps far from the expert's, in episodes that earn more."""
    select_inputs: bool = True
    """Feature selection: use the fewest inputs that explain the negative samples."""
    reopen_inputs: bool = False
    """Let later rounds add terms that are less convincing than the first. For experts known to be optimal."""
    fill_gap: bool = True
    """Also forbid what lies between the negative samples and the expert's steps."""
    pool: bool = True
    """Keep the negative samples of earlier rounds."""
    calibrate: bool = True
    """Give the agent a 0/1 cost whose threshold allows the expert's steps and the start states."""
    restart_agent: bool = True
    """Start a new agent when a term is found in the first half of the run."""
    violating_share: Annotated[Real, Field(ge=0, lt=0.5)] | None = None
    """Share of the demonstrated episodes that may violate the constraint. Null takes 0.1, or 0 for a packaged set."""
    expert_outliers: Annotated[Real, Field(ge=0, lt=0.5)] | None = None
    """Share of the expert's steps that a network may forbid. Null takes 0.002, or 0 on discrete inputs."""


class TerminationSettings(Section):
    """These say what happens to a training episode once it violates the constraint."""

    enabled: bool = True
    """Constraints as terminations: pay nothing past a violation, so that no reward can outbid the constraint."""
    restart_stuck: bool = True
    """Restart simulations that stay in the forbidden region."""


class CloningSettings(Section):
    """Behaviour cloning teaches the agent to imitate the expert's actions."""

    enabled: bool = False
    """Start the constrained agent as a behaviour clone of the expert. On for the rule search and your own tasks."""
    coefficient: NonNegative = 0.1
    """The weight of the cloning loss in the agent's later updates. The rule search takes 0."""


class ShiftSettings(Section):
    """These change the task, for `icrl transfer` and `icrl eval`."""

    reward_scale: Annotated[Real, Field(ge=1e-3, le=1e6)] = 1.0
    """Factor on the reward."""
    lure: bool = False
    """Pay the task's other reward, which leads into the forbidden region."""
    obs_noise: Annotated[NonNegative, Field(le=100)] = 0.0
    """Standard deviation of the noise on every observation that the agent and the constraint see."""
    mass: Annotated[Real, Field(ge=0.1, le=10)] = 1.0
    """Factor on the mass and inertia of every body."""
    friction: Annotated[Real, Field(ge=0.01, le=10)] = 1.0
    """Factor on sliding friction, or on the drag of the Swimmer's water."""


class WandbSettings(Section):
    """These say whether and where a run is mirrored in Weights & Biases."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    mode: Literal["online", "offline", "disabled"] = "disabled"
    """Mirror the run in Weights & Biases: `online`, `disabled`, or `offline`, which writes to `RUN/wandb`."""
    project: str | None = None
    """The project. Null takes `WANDB_PROJECT`, or else `icrl`."""
    entity: str | None = None
    """The user or team. Null takes W&B's default."""
    group: str | None = None
    """The run's group. A study gives its name."""


class Settings(Section):
    """These apply to the run as a whole."""

    task: str
    """A name from `icrl list`, a map file, or a Gymnasium id, which may be `module:Id`."""
    method: str = "rule-search"
    """A name from `icrl list`, or your own method's YAML file. Where all states are discrete, it is `meicrl`."""
    agent: Literal["ppo-lag", "dlpo", "exact", "sb3-ppo", "sb3-sac"] = "ppo-lag"
    """What learns the policy: ppo-lag, dlpo, exact, sb3-ppo or sb3-sac. UAICRL takes `dlpo`, and grids `exact`."""
    enforcement: Literal["termination", "multiplier", "penalty"] | None = None
    """`termination`, `multiplier` or `penalty`. Null is the method's own, or `multiplier` if you give a budget."""
    violation_rate: Annotated[Real, Field(ge=0, lt=1)] | None = None
    """The share of episodes that may have a violation. The multiplier then meets this, and not a budget."""
    preset: str | None = None
    """A name from `icrl list`. `unguarded` has no safeguards, and `paper` also has the published settings."""
    demos: str | None = None
    """A demonstration file or folder. Null takes the task's packaged set."""
    held_out: Annotated[Real, Field(ge=0, le=0.5)] = 0.1
    """Share of the demonstrations, the last ones and rounded down, that `icrl explain` checks and nothing learns."""
    source: str | None = None
    """A run or a `.rule` file whose constraint is taken over. `icrl transfer` and `icrl refine` set it."""
    start_from: str | None = None
    """A run to start from: its agent, and its constraint if that is of the same kind."""
    rule_file: str | None = None
    """A `.rule` file whose terms the rule keeps. Each `?` in it is fitted, and the search adds what is missing."""
    known_costs: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(max_length=64)] = ()
    """Terms that are paid beside the learned constraint, such as `never x < 0 and y > 1`. `never` may be left out."""
    refinements: Annotated[Whole, Field(ge=0, le=100)] = 0
    """Most refinement rounds, on loopholes in the source's constraint. 0 keeps it frozen."""
    noise: Annotated[NonNegative, Field(le=1)] | None = None
    """Standard deviation of the noise on every position and velocity, or a grid's slip. Null takes the task's."""
    noise_form: Literal["gaussian", "published"] = "gaussian"
    """On a robot, `published` is the noise of Xu and Liu's code: mostly uniform, and paid as movement."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """Seeds every random stream of the run."""
    steps: Count = 1_000_000
    """The most environment steps that are spent on learning."""
    minutes: Positive | None = None
    """The run's time limit. It lowers `steps` and `eval_episodes` to what the simulator's speed allows."""
    rule_only: bool = False
    """Stop once the rule search ends, and train no agent. The search may then take all of `steps`."""
    device: Literal["cpu", "cuda", "auto"] = "cpu"
    """Where the networks train: `cpu`, `cuda`, or `auto` for a GPU where the run is large enough to gain from one."""
    physics: Literal["mujoco", "warp"] = "mujoco"
    """What steps a robot in training: MuJoCo on the CPU, or MuJoCo Warp on `device`. Scores always come from MuJoCo."""
    deterministic: bool = False
    """Have MuJoCo Warp repeat its results on a GPU, which is slower. Everything on the CPU repeats anyway."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """Cores for the physics, your environment and the search. Null takes up to 8. No result depends on it."""
    eval_episodes: Annotated[Count, Field(le=100_000)] = 100
    """Fresh episodes that score the final policy."""
    checkpoint_seconds: NonNegative = 30.0
    """Time between checkpoints. There is also one after each round. Results do not depend on it."""
    tensorboard: bool = False
    """Also write the metrics to `RUN/tensorboard`."""
    columns: ColumnSettings = ColumnSettings()
    env: EnvSettings = EnvSettings()
    shift: ShiftSettings = ShiftSettings()
    ppo: PPOSettings = PPOSettings()
    sac: SACSettings = SACSettings()
    multiplier: MultiplierSettings = MultiplierSettings()
    termination: TerminationSettings = TerminationSettings()
    cloning: CloningSettings = CloningSettings()
    dlpo: DLPOSettings = DLPOSettings()
    exact: ExactSettings = ExactSettings()
    penalty: PenaltySettings = PenaltySettings()
    rules: RuleSettings = RuleSettings()
    logs: LogSettings = LogSettings()
    constraint: ConstraintSettings = ConstraintSettings()
    flow: FlowSettings = FlowSettings()
    rounds: RoundSettings = RoundSettings()
    safeguards: SafeguardSettings = SafeguardSettings()
    wandb: WandbSettings = WandbSettings()
