"""Pictures of results. Needs the `plot` extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxsparse.sparsity import pictures
from jaxsparse.sparsity.result import ChannelResults, SparsityProfile, SparsityResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(
    result: SparsityResult | SparsityProfile | ChannelResults | Sequence[SparsityProfile],
    names: Sequence[str] | None = None,
) -> "Figure":
    """Return a Matplotlib figure of a result.

    One stream gets its distance against k, beside its magnitudes. Channels get their distances
    side by side, under `names` if those are given.
    """
    if isinstance(result, SparsityResult | SparsityProfile):
        return result.plot()
    if isinstance(result, ChannelResults):
        return pictures.of_channels(result, names or result.names, result.noun)
    return pictures.of_profiles(result, names or channel_names(result))


def channel_names(results: ChannelResults | Sequence[SparsityProfile]) -> Sequence[str] | None:
    """Return the names that the labels gave their channels, if any."""
    if isinstance(results, ChannelResults):
        return results.names
    return [each.name for each in results if each.name is not None] or None
