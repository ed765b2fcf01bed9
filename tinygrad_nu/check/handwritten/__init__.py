"""`compare_gradients`: a backward pass that was written by hand, against autodiff."""

__all__: list[str] = []
