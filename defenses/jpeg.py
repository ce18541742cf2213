import io
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field

from bench.images import ImageDefense, ImageSet, Stage

# Fewer values than this are done before other processes would have started.
PARALLEL_FROM = 8_000_000


class Jpeg(ImageDefense):
    """JPEG compression of each stored image, by Pillow (Liu et al. 2023, Image Shortcut Squeezing)."""

    name = "jpeg"
    stage = Stage.FILTER
    quality: Annotated[int, Field(ge=1, le=100)] = 10

    def declines(self, train: ImageSet) -> str | None:
        return None if train.shape[0] in (1, 3) else f"JPEG takes 1 or 3 channels, not {train.shape[0]}"

    def filter(self, images: np.ndarray) -> np.ndarray:
        from joblib import Parallel, cpu_count, delayed

        # Nested, so that it is sent to the workers whole and they need not import this module, and torch.
        def compress(part: np.ndarray, quality: int) -> np.ndarray:
            result = np.empty_like(part)
            for source, target in zip(part, result, strict=True):
                file = io.BytesIO()
                Image.fromarray(source.squeeze()).save(file, "JPEG", quality=quality)
                target[:] = np.asarray(Image.open(file, formats=["JPEG"])).reshape(target.shape)
            return result

        workers = cpu_count() if images.size >= PARALLEL_FROM else 1
        jobs = (delayed(compress)(part, self.quality) for part in np.array_split(images, workers))
        return np.concatenate(Parallel(workers, max_nbytes=None)(jobs))
