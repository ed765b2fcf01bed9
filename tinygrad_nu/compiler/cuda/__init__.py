"""The "cuda" back end: loops become kernels, products go to cuBLAS, and CuPy builds and launches them."""

__all__: list[str] = []
