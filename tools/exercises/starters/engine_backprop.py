"""Engine, stage 2: topological order and backpropagation.

Now a Tensor may be used any number of times. Write these two, the second in place of stage 1's:

    def topological_order(output):
        raise NotImplementedError


    def backward(loss):
        raise NotImplementedError

- `topological_order(output)` is a list of `output` and every Tensor that it was computed from. Each comes
  once, and after all its inputs. Any such order will do.
- `backward(loss)` sets `.grad` of each leaf that `loss` depends on. It replaces what was there, so nobody has
  to clear gradients between calls, even when two losses share part of a graph.
- Both work on a chain of thousands of ops, and their work grows with the number of nodes, not of paths.
"""

# --- grading ---
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("backprop")
EARLY = "A node is visited before its gradient is complete"
TWICE = "A node is visited more than once"


@check()
def check_order(work):
    """topological_order"""
    work.topological_order(stranger := work.Tensor(1.0) + work.Tensor(2.0))
    for flip in (1, -1):
        x = work.Tensor(2.0)
        h = x * x
        u = h * x
        v = u * u
        nodes = {"x": x, "h": h, "u": u, "v": v, "y": h + v if flip == 1 else v + h}
        graph = f"For h = x * x, u = h * x, v = u * u, y = {' + '.join('hv'[::flip])}"
        for again in (False, True):
            order = list(work.topological_order(nodes["y"]))
            names = [name for node in order for name in nodes if nodes[name] is node]
            seen = f"{graph}, the order is [{', '.join(names)}]."
            assert not any(node is stranger for node in order) and not (again and len(names) < 5), (
                "State is kept between calls: each call needs its own new list and set. A default argument "
                "such as `seen=set()` is made only once."
            )
            assert len(names) == len(set(names)), f"{TWICE}: remember which nodes you have seen. {seen}"
            assert len(names) == 5, f"A node is left out: list the output, the leaves and all between. {seen}"
            assert names != list("yvuhx"), f"The order is reversed: inputs come first. {seen}"
            assert names == list("xhuvy"), (
                f"{EARLY}: that is what this order would do. List a node once all its inputs are listed, and "
                f"not when you first meet it. {seen}"
            )


@check(check_order)
def check_reuse(work):
    """a leaf that is used twice"""
    [dx] = probes.gradients(work, lambda x: x * 2 + x * 5, 3.0)
    seen = f"For x * 2 + x * 5, the gradient is {dx}, and should be 7."
    assert dx not in (2, 5), f"`=` for `+=`: one use's contribution replaced the other's. Add them. {seen}"
    assert probes.close(dx, 7), f"Wrong gradient: the contributions of a Tensor's uses add up. {seen}"
    [dx] = probes.gradients(work, lambda x: x * x, 3.0)
    assert dx != 3, "One input counted once: in x * x, both inputs are x, and each of the two contributes."
    assert probes.close(dx, 6), f"Wrong gradient: for x * x at 3 it is {dx}, and should be 6."


@check(check_reuse)
def check_complete(work):
    """an inner node that is used twice"""
    for join in (lambda h: h * 3 + h * 5 * 7, lambda h: h * 5 * 7 + h * 3):
        [dx] = probes.gradients(work, lambda x, join=join: join(x * 2 * 1), 1.0)
        seen = f"For h = x * 2 * 1 and h * 3 + h * 5 * 7, the gradient is {dx}, and should be 76."
        assert dx not in (6, 70), (
            f"{EARLY}: h passed on what one use gave it, before the other had added its part. Go through "
            f"the topological order in reverse. {seen}"
        )
        assert not dx > 76, (
            f"{TWICE}: h passed on its running total each time, so a part counts twice. {seen}"
        )
        assert probes.close(dx, 76), f"Wrong gradient: each node passes on its whole gradient, once. {seen}"


@check(check_complete)
def check_shared(work):
    """one gradient that goes to two inputs"""
    for f in (lambda a, b: (a + b) + a, lambda a, b: a + (b + a)):
        da, db = probes.gradients(work, f, 1.0, 2.0)
        assert db != 2, probes.SHARED
        assert probes.close([da, db], [2, 1]), (
            f"Wrong gradient: for (a + b) + a, got {da} and {db}, not 2 and 1."
        )


@check(check_order)
def check_fresh(work):
    """a second backward pass"""
    x = work.Tensor(1.0)
    work.backward(x * 3)
    work.backward(x * 5)
    assert probes.close(x.grad, 5), (
        "Stale gradients: the earlier pass is still in `.grad`. Start each pass from zero. After "
        f"backward(x * 3) and backward(x * 5), x.grad is {x.grad}, and should be 5."
    )
    h = x * 2
    work.backward(h * 3)
    work.backward(h * 5)
    assert probes.close(x.grad, 10), (
        "Stale gradients: an inner node kept something from the earlier pass. Reset all nodes, not only the "
        f"leaves. With h = x * 2, after backward(h * 3) and backward(h * 5), x.grad is {x.grad}, not 10."
    )


@check(check_complete)
def check_paths(work):
    """a graph with few nodes and many paths"""

    def effort(times):
        x = work.Tensor(1.0)
        y = probes.repeated(lambda y: y * 1 + y * 1, x, times)
        count = probes.calls(lambda: work.backward(y))
        assert probes.close(x.grad, 2**times), (
            f"Wrong gradient: doubling {times} times has a slope of {2**times}."
        )
        return count

    assert effort(10) < 10 * effort(5), (
        f"{TWICE}: backward follows every path, so twice the nodes took over ten times the work. Let a node "
        "collect its whole gradient, and pass it on once."
    )


@check(check_order)
def check_deep(work):
    """a deep graph"""
    x = work.Tensor(1.0)
    y = probes.repeated(lambda y: y + 1.0, x, probes.DEEP)
    message = (
        f"Recursion on a deep graph: a chain of {probes.DEEP} ops overflows Python's call stack. "
        "Use a loop, and a list as a stack of your own."
    )
    with probes.naming(RecursionError, message):
        work.topological_order(y)
        work.backward(y)
    assert probes.close(x.grad, 1), (
        f"Wrong gradient: after adding 1 many times it is {x.grad}, and should be 1."
    )
