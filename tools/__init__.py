"""The command line, and what its commands do.

Imports point one way: `cli`, then `bench`, `by_hand`, `exercises`, `train`, `data`, and last the files here.
"""

__all__: list[str] = []
