"""`gradcheck`: each op's rules, against finite differences."""

__all__: list[str] = []
