about: DLPO and PPO-Lagrangian on the noisy Half-Cheetah's true cost, for a picture of their risk
tasks: [noisy-half-cheetah]
methods: [oracle]
settings: {enforcement: termination}
variants: {dlpo: {agent: dlpo}, ppo-lag: {agent: ppo-lag}}
quick: {tasks: [point-obstacle], settings: {steps: 5000, eval_episodes: 4}}
