about: A published method with our safeguards, in `icrl infer` and on the benchmark's stored episodes
settings: {}
