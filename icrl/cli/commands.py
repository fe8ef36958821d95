"""The table of commands: what each does, which flags it takes, what it calls, and how its result is printed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from icrl.cli import flags, handlers, printing
from icrl.cli.flags import Flag, repeated, switch
from icrl.cli.handlers import PublicFunction
from icrl.core.types import Metrics


class Command(NamedTuple):
    """`call` gets each flag that was given as a keyword, and returns a run or a dictionary."""

    about: str
    call: Callable[..., Any]
    flags: tuple[Flag, ...] = ()
    lines: Callable[[Metrics], list[str]] = printing.lines


GROUPS = {
    "demos": "Check, convert or sort demonstrations.",
    "benchmark": "Judge a method's rules on other people's simulators.",
    "wandb": "Weights & Biases: make a dashboard, or send runs.",
}
COMMANDS = {
    "infer": Command(
        "Infer a rule from logs alone, with no simulator.",
        PublicFunction("infer"),
        (
            Flag("log", "A file or folder of episodes that keep the rule."),
            flags.NEW_RUN,
            Flag("--bad", "A log of episodes that each break the rule, or a column that marks them or their rows."),
            Flag("--reward", "What the expert seeks: a column, a formula such as `-gap`, or `none`."),
            Flag(
                "--others", "A log of unknown safety. Its episodes that earn far more than the expert's count as bad."
            ),
            Flag("--rule", flags.RULE_HELP),
            *flags.PRIOR_KNOWLEDGE,
            Flag("--group", "A column whose groups are held out whole, where their episodes are not independent."),
            Flag("--by", "A column. The bounds are also given for each of its values."),
            Flag("--method", "A name from `icrl list`, or your own method's YAML file. Default: rule-search."),
            flags.SEED,
            *flags.SETTINGS,
            *flags.column_roles(without="reward"),
        ),
        printing.inference_lines,
    ),
    "train": Command(
        "Infer a constraint in a simulator, and train an agent that keeps it.",
        handlers.train,
        (
            Flag("--task", flags.TASK_HELP),
            Flag("--out", "A new folder for the run."),
            Flag("--demos", "A file of demonstrations, a folder, or minari:ID. A built-in task has its own."),
            Flag(
                "--method",
                "A name from `icrl list`, or a YAML file. Default: rule-search, or meicrl on discrete states.",
            ),
            Flag("--resume", "Go on from this run's last checkpoint, with its own settings."),
            Flag("--start-from", "Start from this run's agent, and from its constraint if that is of the same kind."),
            Flag("--rule", f"{flags.RULE_HELP} On your own environment without --demos, it is taken as it is."),
            switch("--rule-only", "Stop once the rule search ends, and train no agent."),
            *flags.PRIOR_KNOWLEDGE,
            Flag(
                "--agent", "ppo-lag, dlpo, exact, sb3-ppo or sb3-sac. By default the method's own, or exact on grids."
            ),
            Flag("--enforcement", "How the agent is held to the constraint: termination, multiplier or penalty."),
            Flag("--violation-rate", "The share of the agent's episodes that may have a violation."),
            Flag("--preset", "A set of settings from `icrl list`, such as `paper` for the published ones."),
            Flag("--minutes", "The most time that the run may take. It lowers --steps to fit."),
            *flags.TRAINING,
            *flags.SETTINGS,
            flags.WANDB,
            switch("--tensorboard", "Also write the metrics to `RUN/tensorboard`."),
            *flags.COLUMN_ROLES,
        ),
    ),
    "check": Command(
        "Try an environment with random actions, and name what is wrong with it.",
        handlers.check,
        (Flag("--task", flags.TASK_HELP, required=True), *flags.SETTINGS),
    ),
    "demos check": Command(
        "Describe recordings: counts, ranges, what each column was taken for, and warnings.",
        handlers.check_demos,
        (flags.RECORDINGS, flags.FITS_TASK, *flags.SETTINGS, *flags.COLUMN_ROLES),
    ),
    "demos convert": Command(
        "Save recordings in another format.",
        handlers.convert,
        (
            Flag("source", "A file or a folder."),
            Flag("destination", "A new .npz, .csv or minari:ID."),
            flags.FITS_TASK,
            *flags.COLUMN_ROLES,
        ),
    ),
    "demos sort": Command(
        "Sort unlabelled episodes among experts that keep different limits.",
        PublicFunction("sort_demos"),
        (
            flags.RECORDINGS,
            Flag("--experts", "The number of experts.", type=int, required=True),
            Flag("--out", "The folder for their files: expert-1.npz, expert-2.npz and so on.", required=True),
            repeated("--by", "An input or a formula that the limits may be on. By default, every input."),
            *flags.COLUMN_ROLES,
        ),
        printing.expert_lines,
    ),
    "expert": Command(
        "Record an expert's episodes.",
        handlers.expert,
        (
            Flag("--task", flags.TASK_HELP, required=True),
            Flag("--out", "A new .npz, .csv or minari:ID.", required=True),
            Flag("--episodes", "How many to record. Default: 10.", type=int, default=10),
            Flag("--run", "Record this run's policy."),
            *flags.OWN_POLICY,
            switch("--keep-violations", "Also keep episodes that have a true cost."),
            *flags.TRAINING,
            *flags.SETTINGS,
        ),
    ),
    "explain": Command(
        "Show what a run's constraint learned, audit it, and say where the data cannot tell.",
        PublicFunction("explain"),
        (
            flags.RUN,
            Flag("--demos", "Expert steps to check it on, in place of those that the run held out."),
            Flag("--no-true-cost", "Give only what needs no true cost.", action="store_false", dest="true_cost"),
            switch("--simulate", "Import your own environment, and audit in it anew."),
            switch("--search", "Also train a fresh agent to look for loopholes."),
            Flag("--picture", "A new .png, .pdf or .svg, in place of RUN/explanation.png."),
            flags.TRUST,
            *flags.TRAINING,
            *flags.COLUMN_ROLES,
        ),
        printing.explanation_lines,
    ),
    "monitor": Command(
        "Find the stretches of a log in which a rule is broken, and those that it cannot judge.",
        handlers.monitor,
        (
            flags.RUN_OR_RULE,
            Flag("log", "A file or folder that has the rule's inputs, of any size."),
            repeated("--out", "A new .csv, .json or .html file."),
            Flag("--dt", "The seconds from row to row, for a log without a clock.", type=float),
            flags.TRUST,
            Flag("--threads", "How many files are read at once, by default one for each core.", type=int),
            Flag("--ray", "Run on Ray: `local`, or the address of a cluster whose machines all see the log's path."),
            *flags.COLUMN_ROLES,
        ),
        printing.event_lines,
    ),
    "shield": Command(
        "Fit a safety filter for a rule, and keep it with the run or beside the `.rule` file.",
        handlers.shield,
        (
            flags.RUN_OR_RULE,
            Flag("--task", "For a `.rule` file, the simulator to fit the shield in."),
            Flag("--log", "For a `.rule` file, a log of the machine. The shield is fitted in a model of it."),
            Flag("--steps", "Fit it anew on so many steps. The first fit takes 80,000.", type=int),
            switch("--refit", "Fit it anew, as after an edit of the rule."),
            flags.TRUST,
            *flags.COLUMN_ROLES,
        ),
    ),
    "export": Command(
        "Write a rule as ONNX, C, CasADi or STL, with its verdict and its margins.",
        PublicFunction("export"),
        (
            flags.RUN_OR_RULE,
            Flag("--out", "The folder for the new files.", required=True),
            Flag("--format", "onnx, c (C99), casadi (for an MPC) or stl (for RTAMT). Default: onnx."),
            Flag("--name", "For c, casadi and stl: the files' name, which also begins each name in C. Default: rule."),
            repeated(
                "--inputs", "The members of a group such as lidar_*, with commas, if the rule does not list them."
            ),
            flags.TRUST,
        ),
    ),
    "eval": Command(
        "Score a run's policy on fresh episodes.",
        PublicFunction("evaluate"),
        (
            flags.RUN,
            Flag("--episodes", "How many to play. Default: 100.", type=int),
            Flag("--seed", "By default the run's, which gives the episodes of its summary.", type=int),
            switch("--deterministic", "Take the mean action in place of a sample."),
            Flag("--video", "A new .mp4 or .gif of the first episode with a violation, or else of the first."),
            Flag("--task", "For a run from logs, the simulator to play in."),
            switch("--shield", "Score it behind the run's shield. `unshielded` has the scores without."),
            *flags.OWN_POLICY,
            *flags.SHIFTS,
        ),
    ),
    "transfer": Command(
        "Train a new agent under a run's frozen constraint, on a changed task.",
        PublicFunction("transfer"),
        (
            flags.RUN_OR_RULE,
            flags.NEW_RUN,
            Flag("--task", "Another task that has the constraint's inputs. A `.rule` file needs one."),
            *flags.SHIFTS,
            *flags.TRAINING,
            *flags.SETTINGS,
            flags.WANDB,
        ),
    ),
    "refine": Command(
        "Search a run's constraint for loopholes, and close them.",
        PublicFunction("refine"),
        (
            flags.RUN,
            flags.NEW_RUN,
            Flag("--rounds", "The most rounds of refinement. Default: 1.", type=int),
            *flags.TRAINING,
            *flags.SETTINGS,
            flags.WANDB,
        ),
    ),
    "risk": Command(
        "Draw the distribution of cost that a DLPO run predicts, and its paths.",
        handlers.risk,
        (
            flags.RUN,
            Flag("--out", "A new .png, .pdf or .svg.", required=True),
            Flag("--against", "A run whose paths go beside them, such as PPO-Lagrangian's."),
            repeated(
                "--state", "An observation to change in a start state, as NAME=VALUE. By default, the riskiest state."
            ),
        ),
    ),
    "solve": Command(
        "Solve a gridworld exactly: learn in its source, and plan in its target.",
        PublicFunction("solve"),
        (
            Flag("--task", "grid-1 to grid-4, corridor, or a map file.", required=True),
            Flag(
                "--method",
                "`icrl`, the default, learns a constraint, `irc` a reward correction. `oracle` knows the cost.",
            ),
            Flag("--picture", "A new .png, .pdf or .svg of the maps and curves."),
            Flag("--slip", "The probability of a random move in the source. By default, the grid's."),
            Flag("--target-slip", "The probability of a random move in the target. By default, the grid's."),
            Flag("--reward-scale", "The target's reward over the source's. By default, the grid's."),
            Flag("--discount", "The discount of rewards and costs. By default, the grid's."),
            Flag("--samples", "The most samples of each state and action. Default: 1e9."),
            Flag("--accuracy", "Stop sampling when the paper's bound on the error reaches this. Default: 0.1."),
            Flag("--significance", "The probability that this bound fails. Default: 0.1."),
            Flag("--seed", "The seed of the samples. Default: 0."),
            Flag(
                "--fine", "For irc: the penalty on each action that the expert never takes. Default: 0.6 of the reward."
            ),
            Flag(
                "--budget", "For icrl and oracle: the discounted cost allowed. The default of 0 is a hard constraint."
            ),
            switch("--count-slips", "For oracle: the budget also covers entering an unsafe cell by a slip."),
        ),
        printing.solution_lines,
    ),
    "sweep": Command(
        "Run a study of many trials, or go on with one.",
        PublicFunction("sweep"),
        (
            Flag("study", "A name from `icrl list`, or a YAML file."),
            Flag("--out", "The study's folder. What is finished there is skipped."),
            switch("--dry-run", "List the trials, and run none."),
            switch("--quick", "Run the study's `quick` part, to see that it works."),
            Flag("--workers", "Trials at once, by default all that fit. 0 runs them in this process.", type=int),
            Flag("--threads", "The cores of each trial. Default: 1."),
            flags.DEVICE,
            Flag("--gpus", "The share of a GPU that a trial on one takes. Default: 1.", type=float),
            flags.RAY,
            flags.STEPS,
            flags.SET,
            flags.WANDB,
        ),
        printing.study_lines,
    ),
    "compare": Command(
        "Rank methods on the same fixed episodes, with no agent.",
        handlers.compare,
        (
            repeated("--method", "A name or a YAML file. By default, every published loss.", dest="methods"),
            Flag("--task", "By default, generated tasks of each kind."),
            Flag("--demos", "The expert's episodes on --task."),
            Flag("--nominal", "Other episodes on --task, such as an unconstrained agent's."),
            Flag("--count", "Generated tasks, by default 50. With --task, seeds, by default 5.", type=int),
            Flag("--seed", "The first seed. Default: 0.", type=int),
            Flag("--episodes", "Use only so many of the expert's episodes.", type=int),
            switch("--safeguards", "Give the losses our safeguards."),
            Flag("--out", "A new folder for the tables."),
            flags.WORKERS,
            flags.SET,
            *flags.COLUMN_ROLES,
        ),
        printing.comparison_lines,
    ),
    "benchmark make": Command(
        "Make the benchmark's tasks, and store their episodes.",
        PublicFunction("make_benchmark"),
        (
            Flag("folder", "Where the tasks go, a file for each. Those that are there already are skipped."),
            repeated("--only", "A split, a simulator or a task. By default, all."),
            Flag(
                "--draw", "Another number gives other rules and experts on the same simulators. Default: 0.", type=int
            ),
            flags.WORKERS,
            flags.RAY,
        ),
    ),
    "benchmark run": Command(
        "Score a method on the benchmark's stored tasks.",
        PublicFunction("run_benchmark"),
        (
            Flag("folder", "The folder of the stored tasks."),
            Flag(
                "--out",
                "A CSV file, which gets a row for each task. Rows that it has are not run again.",
                required=True,
            ),
            Flag(
                "--method",
                "A name from `icrl list`, a YAML file, module:function, or a baseline: extremes, tree or clone. "
                "Default: rule-search.",
            ),
            Flag(
                "--evidence",
                "What the method gets beside the expert's episodes: good (nothing), reward, bad, adversaries or "
                "simulator. Default: bad.",
            ),
            repeated("--only", "A split, a simulator, a task, or all. By default, the fitting and validation splits."),
            flags.SET,
            flags.WORKERS,
            flags.RAY,
        ),
        printing.benchmark_lines,
    ),
    "report": Command(
        "Write one HTML page for a run or a study, and its tables as CSV, Markdown and LaTeX.",
        PublicFunction("report"),
        (
            Flag("path", "A run, a study, or any folder of runs."),
            Flag("--out", "A folder that is new or holds a report. Default: PATH/report."),
        ),
    ),
    "wandb dashboard": Command(
        "Create a workspace with a panel for all that runs log.",
        handlers.dashboard,
        (Flag("--entity", "Your user or team.", required=True), flags.WANDB_PROJECT),
    ),
    "wandb upload": Command(
        "Send finished runs, from their records.",
        handlers.upload,
        (
            Flag("folder", "A run, or a folder of runs."),
            Flag("--wandb", "online or offline. Default: online."),
            Flag("--entity", "Your user or team. By default, the run's."),
            flags.WANDB_PROJECT,
        ),
    ),
    "list": Command("List the tasks, methods, presets and studies.", handlers.list_all),
    "bench": Command(
        "Time training against the bare physics and Stable-Baselines3.",
        handlers.bench,
        (
            Flag("--task", "A MuJoCo task, or your own environment. Default: blocked-half-cheetah."),
            repeated("--compare", "Also time this method, or `all`."),
            switch("--hopper", "Time Hopper-v5 as your own environment, and as an MJCF model."),
            repeated("--seed", "The seed of a run of the default method."),
            Flag("--target", "On a robot, time the way to this feasible reward.", type=float),
            Flag("--out", "On a robot, a new folder that keeps the runs."),
            flags.STEPS,
            flags.DEVICE,
            flags.THREADS,
            *flags.SETTINGS,
        ),
    ),
    "check-gpu": Command(
        "Try all that runs on a GPU, and give a report to paste.",
        handlers.check_gpu,
        (Flag("--device", "`cpu` rehearses the check. Default: cuda."),),
        printing.gpu_lines,
    ),
}
