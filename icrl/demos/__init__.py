"""Read recordings of any format into demonstrations, and save them.

`files.read` is the way in. `folders` finds the recordings, and `contents` hands each to its reader, which makes a
`Table`. `resampling` brings signals onto one clock, `columns` and `clocks` give the columns their roles, and `episodes`
cuts the rows into episodes. `reading` then makes the `Demos`. The monitor reads through `pieces` and `signals` instead,
which keep every row and need not hold a whole log in memory.
"""
