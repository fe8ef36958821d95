about: Go round an unsafe 3x3 block on a 7x7 grid
like: grid-1
