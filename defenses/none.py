from bench.images import ImageDefense, Stage


class NoAugmentation(ImageDefense):
    """No augmentation at all, whatever the protocol's."""

    name = "none"
    stage = Stage.BASE
    base = True
