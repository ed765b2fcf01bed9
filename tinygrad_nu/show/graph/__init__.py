"""Pictures of a graph, drawn with Graphviz."""

__all__: list[str] = []
