"""A verdict and its explanation, chosen together so that they cannot disagree."""

from .result import ClosenessVerdict

DEFAULT_TOLERANCE = 0.1


def by_rates(significant: bool, bound: float, tolerance: float) -> tuple[ClosenessVerdict, str]:
    """`significant` means that some rate differs by more than `tolerance`."""
    if significant:
        return ClosenessVerdict.DIFFERENT, f"Some rates differ by more than {tolerance:g}."
    if bound <= tolerance:
        return ClosenessVerdict.SAME, (
            f"Every coordinate's rates are within {tolerance:g} of each other. "
            "How the ones go together was not compared."
        )
    return ClosenessVerdict.UNDECIDED, (
        f"No rate is shown to differ by more than {tolerance:g}, but that is not ruled out. "
        "More rows would narrow the bound."
    )


def by_distance(
    significant: bool, bound: float, tolerance: float | None, *, correlated: bool
) -> tuple[ClosenessVerdict, str]:
    """`significant` means that the rates differ at all, and `bound` is on total variation."""
    limit = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if bound <= limit and not correlated and (tolerance is not None or not significant):
        finding = "The rates differ a little, but" if significant else "No difference shows, and"
        return ClosenessVerdict.SAME, (
            f"{finding} as product distributions the streams are within {limit:g} "
            "in total variation."
        )
    unbounded = "The coordinates are correlated, so the rates do not bound the total variation"
    if significant:
        story = "The streams' rates differ by more than chance allows."
        if correlated and tolerance is not None:
            story += f" {unbounded}: to allow small drift, set a rate tolerance instead."
        return ClosenessVerdict.DIFFERENT, story
    if correlated:
        return ClosenessVerdict.UNDECIDED, (
            f"No difference shows in the rates. {unbounded}: "
            "for a verdict on the rates alone, set a rate tolerance."
        )
    return ClosenessVerdict.UNDECIDED, (
        f"No difference shows, but a distance above {limit:g} is not ruled out. "
        "More rows would narrow the bound."
    )
