"""Gradients derived by hand, and their comparison with autodiff.

`ops`, `layers`, `network`, `convnet` and `transformer` are plain NumPy and share no code with the engine.
`cases` pairs each with its counterpart there, and `comparison` sets them side by side.
"""

__all__: list[str] = []
