"""This package decides what becomes of each fire: whether it waits, runs or is skipped.

Read it in this order:

- `model` has the data, and the `State` that an occurrence can be in.
- `transitions` has the table of moves between those states, and the only code that makes a move.
- `rules`, `overlap`, `catch_up`, `caps`, `circuit_breaker` and `joins` are pure decisions.
- `skip_reasons` lists the reasons for which an occurrence ends without a result.
- `queue` and `admission` apply those decisions to one routine, inside a transaction.
- `followers` tells the routines that have `after` how an occurrence ended, in the same transaction.
- `service` opens the transactions. Other packages change occurrences only through it.
- `lease` renews a lease while its run works, and `finish` gets the result to the remote.

`RoutineQueue._lease`, in `queue`, grants every lease and takes over those of dead runners.
To claim a fire is to store it as an occurrence, so that no other runner stores it again.

A receiver is the process that took a fire and holds its payload or text, such as a server or a terminal.
That payload or text is never stored in Git, so only the receiver can run the fire.
"""
