"""The first and the last hop of large masks, by thin matrices.

One starts from a small image and the other ends on a few detectors, so most of an FFT's work
would go into pixels that are dark or unread.
"""

import torch
from torch import Tensor

from lutlight.optics.operators import TERMS_ERROR, Convolution, Propagator

MOST_TERMS = 6
# On smaller grids, and for larger pictures, the whole hop is as quick.
FEWEST_PIXELS_A_SIDE = 161
MOST_SHARE_OF_A_SIDE = 1 / 3


class ThinHop:
    """A hop between the whole grid and a small picture that lies on it as `down` @ it @ `across`ᵀ.

    Free space is reciprocal, so the same matrices serve both ways.
    """

    def __init__(self, terms: tuple[Tensor, Tensor], down: Tensor, across: Tensor) -> None:
        down, across = terms[0] @ down.to(terms[0]), terms[1] @ across.to(terms[1])
        self._rows, self._down = _factored(down, across)
        self._columns, self._across = _factored(across, down)

    def spread(self, pictures: Tensor) -> Tensor:
        """The fields on the whole grid that these pictures send."""
        core = (self._down @ pictures[:, None].to(self._down.dtype) @ self._across.mT).sum(1)
        return self._rows @ core @ self._columns.T

    def gather(self, fields: Tensor) -> Tensor:
        """The pictures that these fields on the whole grid send."""
        core = self._rows.T @ fields @ self._columns
        return (self._down.mT @ core[:, None] @ self._across).sum(1)


def is_thin(side: int, height: int, width: int) -> bool:
    return side >= FEWEST_PIXELS_A_SIDE and max(height, width) <= MOST_SHARE_OF_A_SIDE * side


def thin_hop(hop: Propagator, down: Tensor, across: Tensor) -> ThinHop | None:
    """None if the kernel is too far from separable."""
    terms = hop.terms(MOST_TERMS) if isinstance(hop, Convolution) else None
    return ThinHop(terms, down, across) if terms else None


def _factored(terms: Tensor, partners: Tensor) -> tuple[Tensor, Tensor]:
    """One basis [side, rank] for the columns of all the terms, and each term in that basis."""
    weighted = terms * torch.linalg.matrix_norm(partners, keepdim=True)
    left, values, _ = torch.linalg.svd(torch.cat(tuple(weighted), 1), full_matrices=False)
    basis = left[:, values > TERMS_ERROR * values[0]].contiguous()
    return basis, basis.mH @ terms
