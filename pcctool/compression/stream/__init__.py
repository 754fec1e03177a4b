"""FROZEN: all that decoding needs. Users' archives depend on every constant, table and rounding rule in here.

A stored stream must decode to the same bits in every later release and on every machine. So:

- Code here may be renamed, moved or made faster, but must never give another result. Even a block size, or the order of
  two float additions, is part of the format.
- A better coder gets a new number beside the old one, and a golden stream. docs/stream-format.md says how.
- Nothing here imports `encoder`, `paper` or torch. Of the rest of pcctool it uses only containers, sorting, threads,
  compilation and `runtime.lanes`, whose arithmetic is as fixed as this package.
- A golden test that fails means that the change is wrong. Golden streams are added, and never replaced.

Where one function serves both directions, as the range coder's do, the encoder calls it too.
"""
