about: The oracle on the other four robots without noise, as their demonstrations were recorded
tasks: [blocked-ant, blocked-walker, blocked-swimmer, biased-pendulum]
methods: [oracle]
seeds: [1000]
