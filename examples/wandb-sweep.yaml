# wandb sweep examples/wandb-sweep.yaml, and then the `wandb agent` command that it prints.
name: point-obstacle
method: grid
# The plain reward, since choosing settings by the true cost would leak it.
metric: {name: final/reward, goal: maximize}
parameters:
  task: {value: point-obstacle}
  method: {values: [meicrl, vicrl]}
  ppo.learning_rate: {values: [0.001, 0.003]}
  seed: {values: [0, 1, 2]}
command:
  - sh
  - -c
  - icrl train --wandb online --config "$0" --out "runs/wandb-$WANDB_RUN_ID"
  - ${args_json_file}
