"""The training loop, its schedules of inference, and the collecting and scoring of episodes."""
