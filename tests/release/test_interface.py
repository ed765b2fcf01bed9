"""Every released name, parameter, default, attribute and flag is still there. Additions are free."""

import pickle
from pathlib import Path

import pytest

from tests.release import interface

LINES = Path(__file__).with_name("interface.txt").read_text("utf-8").splitlines()
RELEASED = interface.parse(LINES)
HOMES = {subject.split()[0]: names for subject, names in RELEASED.items() if subject.endswith(" defines")}


def test_the_released_interface_is_still_accepted():
    today = interface.parse(interface.describe(inherited=True))
    broken = [
        line
        for line, (subject, old) in zip(LINES, RELEASED.items(), strict=True)
        if not subject.endswith(" defines")
        and not (subject in today and interface.accepts(today[subject], old))
    ]
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("home", HOMES)
def test_pickle_finds_each_object_where_the_release_defined_it(home):
    public = [(name, thing) for _, name, thing in interface.public_objects()]
    for name in HOMES[home]:
        found = pickle.loads(f"ctinygrad_nu.{home}\n{name}\n.".encode())  # a reference to a global
        assert any(name == other and found is thing for other, thing in public), name


@pytest.mark.parametrize(
    ("old", "new", "accepted"),
    [
        ("f(a, b=1)", "f(a, b=1, c=2, *, d=3)", True),
        ("f(a, *, b=1)", "f(a=0, b=1)", True),
        ("f(a, b=1)", "f(a, b=2)", False),
        ("f(a, b=1)", "f(a, b)", False),
        ("f(a, b=1)", "f(a, c=0, b=1)", False),
        ("f(a, b=1)", "f(a, *, b=1)", False),
        ("f(a)", "f(x)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(*a)", "f(b=1, *a)", False),
        ("f(*a)", "f()", False),
        ("f(**a)", "f()", False),
        ("f has: a", "f has: a b", True),
        ("f has: a b", "f has: a", False),
        ("f takes: -a=1", "f takes: -a=2", False),
        ("f takes: -a=1", "f takes: -a=1 -b=required", False),
    ],
)
def test_what_counts_as_a_break(old, new, accepted):
    (old,), (new,) = interface.parse([old]).values(), interface.parse([new]).values()
    assert interface.accepts(new, old) == accepted
