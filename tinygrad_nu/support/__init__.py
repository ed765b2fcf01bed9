"""What the engine needs besides autodiff: dtypes, devices, error messages and the like."""

__all__: list[str] = []
