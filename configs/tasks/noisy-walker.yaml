about: blocked-walker with transition noise of 0.01
like: blocked-walker
