"""`tinygrad-nu check`"""

from typing import Annotated

import numpy as np
import typer

from ...by_hand.comparison import DIFFERENCE_TOLERANCE, HAND_TOLERANCE, Comparison, compare_all


def command(
    brief: Annotated[bool, typer.Option("--brief", help="One line for each op, layer and model.")] = False,
) -> None:
    """Compare autodiff with gradients derived by hand and with finite differences, in float64.

    It covers the five named ops, the layers that the demo models use, and every parameter of both models.
    The exit status is 1 if anything differs.
    """
    comparisons = list(compare_all())
    print(_brief_table(comparisons) if brief else _full_table(comparisons))
    wrong = [comparison.title for comparison in comparisons if not comparison.agrees]
    if wrong:
        print(f"\nThe results differ for: {'; '.join(wrong)}.")
        raise typer.Exit(1)
    print(
        f"\nAll {sum(len(comparison.rows) for comparison in comparisons)} gradients agree: with the hand's "
        f"to {HAND_TOLERANCE:.0e}, and with finite differences to {DIFFERENCE_TOLERANCE:.0e}."
    )


def _full_table(comparisons: list[Comparison]) -> str:
    line = "{:<48}{:>13}{:>13}{:>13}{:>9}{:>11}  {}".format
    lines = [
        f"{'':<48}{'the largest entry of the gradient':>39}{'worst gap from':>20}",
        line("", "autodiff", "hand", "differences", "hand", "diff.", ""),
    ]
    for comparison in comparisons:
        verdict = _verdict(comparison.forward_gap <= HAND_TOLERANCE)
        lines.append(
            line(comparison.title, "", "", "(forward)", f"{comparison.forward_gap:.0e}", "", verdict)
        )
        for row in comparison.rows:
            entries = (f"{entry:.8f}" for entry in (row.autodiff, row.hand, row.difference))
            gaps = f"{row.hand_gap:.0e}", f"{row.difference_gap:.0e}"
            lines.append(line(f"  {row.name}", *entries, *gaps, _verdict(row.agrees)))
    return "\n".join(text.rstrip() for text in lines)


def _brief_table(comparisons: list[Comparison]) -> str:
    line = "{:<40}{:>9}{:>8}{:>13}  {}".format
    lines = [line("Autodiff's worst gap from", "gradients", "hand", "differences", "").rstrip()]
    for comparison in comparisons:
        hand = np.max([comparison.forward_gap, *(row.hand_gap for row in comparison.rows)])
        difference = np.max([row.difference_gap for row in comparison.rows])
        count, verdict = len(comparison.rows), _verdict(comparison.agrees)
        lines.append(line(comparison.title, count, f"{hand:.0e}", f"{difference:.0e}", verdict))
    return "\n".join(lines)


def _verdict(agrees: bool) -> str:
    return "ok" if agrees else "DIFFERS"
