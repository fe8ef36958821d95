about: Go round one unsafe wall on a 7x7 grid
like: grid-1
