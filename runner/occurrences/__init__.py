"""This package decides what becomes of each fire: whether it waits, runs or is skipped.

Read it in this order:

- `model` has the data, and the `State` that an occurrence can be in.
- `transitions` has the table of moves between those states, and the only code that makes a move.
- `rules`, `overlap`, `catch_up`, `caps`, `circuit_breaker` and `joins` are pure decisions.
- `skip_reasons` lists the reasons for which an occurrence ends without a result.
- `queue` and `admission` apply those decisions to one routine, inside a transaction.
- `followers` tells the routines that have `after` how an occurrence ended, in the same transaction.
- `editor` saves a changed queue, with the posts and followers' fires that the change implies.
- `service` has the entry points that accept fires, start runs and pause routines.
- `claiming` claims what a tick finds due, `lease` renews a run's lease, and `finish` saves the run's result.

Only the last four open transactions. The others change what is in a transaction that they are given.

`RoutineQueue._lease`, in `queue`, grants every lease and takes over those of dead runners.
To claim a fire is to store it as an occurrence, so that no other runner stores it again.

A receiver is the process that took a fire and holds its payload or text, such as a server or a terminal.
That payload or text is never stored in Git, so only the receiver can run the fire.
"""
