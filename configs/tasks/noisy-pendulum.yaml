about: biased-pendulum with transition noise of 0.001
like: biased-pendulum
