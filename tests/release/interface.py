"""The public interface as lines of text, and whether today's lines still accept what a release's did.

`python interface.py > interface.txt`, with a release on the path, records that release. The lines are:

    nn.Linear(in_features, bias=True)        a callable and its parameters
    nn.Linear has: bias weight               attributes, or the base classes after "is:"
    nn.linear defines: Linear                where pickle looks for these
    tinygrad-nu draw takes: --depth=None     a command's arguments and flags, with their defaults
"""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections import defaultdict

import typer

import tinygrad_nu as tn
from tinygrad_nu.tools.cli import main

PACKAGES = (
    "tn ops nn nn.optim nn.functional nn.init nn.distributed models show.plots check compiler tools.exercises"
)
NOT_INTERFACE = {
    f"__{name}__" for name in ("init", "new", "repr", "getstate", "reduce", "setattr", "delattr")
}


def module(path):
    return tn if path == "tn" else importlib.import_module(f"tinygrad_nu.{path}")


def public_objects():
    for package in PACKAGES.split():
        for name in module(package).__all__:
            yield package, name, getattr(module(package), name)


def returned_classes():
    """Users meet these as results, and never import them."""
    x = tn.Value([1.0], requires_grad=True)
    y = (x * x).sum()
    results = {"at": x.at[0], "source": y.source, "steps": next(iter(tn.steps(y))), "explore": tn.explore(y)}
    results["fit"] = tn.models.Tokenizer.fit("a")
    return {f"result_of_{name}": type(result) for name, result in results.items()}


def parameters(function, skip=0):
    """Without annotations. An op also takes its options by position."""
    found = list(inspect.signature(function).parameters.values())[skip:]
    by_position = isinstance(function, tn.Op) and all(p.kind != p.VAR_POSITIONAL for p in found)
    words = []
    for p in found:
        if p.kind == p.KEYWORD_ONLY and not by_position and not any(word[0] == "*" for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = "" if p.default is p.empty else "=" + getattr(p.default, "__name__", repr(p.default))
        words.append(stars + p.name + default)
    return re.sub(r"=<\w+>", "=...", f"({', '.join(words)})")  # a lambda, or a dataclass's factory


def members(cls):
    """The public names that the class itself defines, declares, or assigns to `self`."""
    names = {*vars(cls), *inspect.get_annotations(cls)}
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node.value) == "self"
        ):
            names.add(node.attr)
    special = {name for name in names if name.startswith("__") and inspect.isfunction(vars(cls).get(name))}
    return {name for name in names if name[0] != "_"} | (special - NOT_INTERFACE)


def class_lines(title, cls, public, inherited):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tinygrad_nu")]
    bases = [base for base in ours[1:] if base in public]
    own = [base for base in ours if inherited or not any(base in other.__mro__ for other in bases)]
    attributes = []
    for name in sorted(set().union(*map(members, own))):
        member = getattr(cls, name, None)
        if not inspect.isroutine(member) or (name.startswith("__") and name != "__call__"):
            attributes.append(name)
        elif member.__name__ == "<lambda>":  # it passes everything on to the op of that name
            yield f"{title}.{name}{parameters(getattr(tn, name), skip=1)}"
        elif callable(member):
            takes_self = inspect.isfunction(inspect.getattr_static(cls, name))
            yield f"{title}.{name}{parameters(member, skip=takes_self)}"
        else:
            attributes.append(name)
    for relation, names in (("is", [base.__name__ for base in bases]), ("has", attributes)):
        if names:
            yield f"{title} {relation}: {' '.join(names)}"


def command_lines():
    cli = sys.modules[main.__module__]
    yield f"tinygrad-nu takes: {flags(typer.main.get_command(cli._app(None)))}"
    for name in cli.COMMANDS:
        yield f"tinygrad-nu {name} takes: {flags(typer.main.get_command(cli._app(name)).commands[name])}"


def flags(command):
    positional = [p for p in command.params if p.param_type_name == "argument"]
    words = []
    for p in command.params:
        default = "required" if p.required else str(getattr(p.default, "value", p.default)).replace(" ", "_")
        names = [f"argument{positional.index(p)}"] if p in positional else p.opts + p.secondary_opts
        words += [f"{name}={default}" for name in names]
    return " ".join(words)


def describe(inherited=False):
    """With `inherited`, a class also lists what it gets from a public base class."""
    objects = list(public_objects())
    public = {thing for *_, thing in objects if inspect.isclass(thing)}
    exports, homes, seen = defaultdict(list), defaultdict(list), set()
    for package, name, thing in objects:
        exports[package].append(name)
        if callable(thing) and (inherited or thing not in seen):
            seen.add(thing)
            homes[thing.__module__.removeprefix("tinygrad_nu.")].append(thing.__qualname__)
            yield f"{package}.{name}{parameters(thing)}"
            if inspect.isclass(thing):
                yield from class_lines(f"{package}.{name}", thing, public, inherited)
    for title, cls in returned_classes().items():
        yield from class_lines(title, cls, public, inherited)
    yield from (f"{package} exports: {' '.join(names)}" for package, names in exports.items())
    yield from (f"{home} defines: {' '.join(names)}" for home, names in homes.items())
    yield from command_lines()


def parse(lines):
    """Each line's subject, with its set of words or its parameters."""
    parsed = {}
    for line in lines:
        subject, colon, words = line.partition(": ")
        if colon and "(" not in subject:
            parsed[subject] = set(words.split())
        else:
            subject, _, rest = line.partition("(")
            parsed[subject] = ast.parse(f"def f({rest}: pass").body[0].args
    return parsed


def defaults(arguments):
    """By name, and `None` for a required parameter."""
    positional = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    pairs = zip(arguments.args + arguments.kwonlyargs, positional + arguments.kw_defaults)
    return {parameter.arg: default and ast.unparse(default) for parameter, default in pairs}


def accepts(new, old):
    """Does all that was right under `old` still mean the same under `new`?"""
    if isinstance(old, set):
        return old <= new and not any(word.endswith("=required") for word in new - old)
    was, now = defaults(old), defaults(new)
    order = [[parameter.arg for parameter in arguments.args] for arguments in (old, new)]
    return (
        order[0] == (order[1] if old.vararg else order[1][: len(order[0])])
        and all(name in now and default in (None, now[name]) for name, default in was.items())
        and all(default is not None for name, default in now.items() if name not in was)
        and bool(new.vararg or not old.vararg)
        and bool(new.kwarg or not old.kwarg)
    )


if __name__ == "__main__":
    print(*describe(), sep="\n")
