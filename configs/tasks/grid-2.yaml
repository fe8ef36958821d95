about: Go round an unsafe 5x5 block on a 7x7 grid
like: grid-1
