class NativeRunner:
    def __init__(self, trace):
        raise RuntimeError("the C back end is not built yet")
