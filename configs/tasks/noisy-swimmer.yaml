about: blocked-swimmer with transition noise of 0.1
like: blocked-swimmer
