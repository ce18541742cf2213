from torch import Tensor

from bench.images import Batch, Frozen, uniform

from .rem import Rem


class Sem(Rem):
    """Stable error-minimising noise (Liu et al. 2024): REM against random noise in place of an attack.

    Only the noise's own steps change; the surrogate is still trained against PGD. Departures are REM's.
    """

    name = "sem"

    def disturb(self, network: Frozen, batch: Batch) -> Tensor:
        if not self.rho:
            return batch.images
        return (batch.images + uniform(batch.images, self.rho, batch.generator)).clamp_(0, 1)

    def disturbance_passes(self) -> int:
        return 0
