"""The shares of protected images that `linearity` and `partial` mix with clean ones."""

from typing import Annotated

from pydantic import AfterValidator


def _leaves_both(ratios: tuple[float, ...]) -> tuple[float, ...]:
    if not ratios or not all(0 < ratio < 1 for ratio in ratios):
        raise ValueError("each must be above 0, and below 1 so that clean images are left for its control")
    return tuple(sorted(set(ratios)))


Ratios = Annotated[tuple[float, ...], AfterValidator(_leaves_both)]
