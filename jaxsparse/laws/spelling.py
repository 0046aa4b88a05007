"""Laws as the command line spells them."""

from collections.abc import Callable
from fractions import Fraction

from jaxsparse.laws import families
from jaxsparse.laws.law import Law

# For each name: what builds the law, how many numbers it takes, and its spelling.
_FAMILIES: dict[str, tuple[Callable[..., Law], tuple[int, ...], str]] = {
    "rademacher": (families.rademacher, (0,), "rademacher"),
    "uniform": (families.uniform, (0, 2), "uniform:LOW,HIGH"),
    "bernoulli": (families.bernoulli, (0, 1), "bernoulli:P"),
    "poisson": (families.poisson, (0, 1), "poisson:RATE"),
    "laplace": (families.laplace, (0, 1), "laplace:SCALE"),
    "exponential": (families.exponential, (0, 1), "exponential:SCALE"),
    "discrete": (families.discrete, (), "discrete:V1,V2,...[:P1,P2,...]"),
    "normal": (families.normal, (1, 2), "normal:SD or normal:LOW,HIGH"),
    "nearly_gaussian": (families.nearly_gaussian, (1,), "nearly_gaussian:GAMMA"),
    "zero": (families.zero, (0,), "zero"),
}
SPELLINGS = tuple(spelling for _, _, spelling in _FAMILIES.values())


def parse(text: str) -> Law:
    """Return the law that `text` spells, such as "normal:0.5" or "discrete:-1,0,1:1/6,2/3,1/6"."""
    if not isinstance(text, str):
        raise TypeError(f"a law's spelling must be text, such as 'normal:0.5', got {text!r}")
    name, *parts = text.strip().lower().split(":")
    if name not in _FAMILIES:
        raise ValueError(f"unknown law {text!r}; use one of: {'; '.join(SPELLINGS)}")
    build, counts, spelling = _FAMILIES[name]
    misspelt = ValueError(f"cannot read the law {text!r}; write it as {spelling}")
    try:
        lists = [[_number(word) for word in part.split(",")] for part in parts]
    except (ValueError, ZeroDivisionError):
        raise misspelt from None
    if name == "discrete" and len(lists) in (1, 2):
        return build(*lists)
    numbers = lists[0] if lists else []
    if len(lists) > 1 or len(numbers) not in counts:
        raise misspelt
    return build(tuple(numbers)) if name == "normal" and len(numbers) == 2 else build(*numbers)


def _number(word: str) -> float:
    return float(Fraction(word)) if "/" in word else float(word)
