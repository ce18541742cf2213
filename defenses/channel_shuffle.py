from bench.images import Batch, ImageDefense, ImageSet


def shuffle_channels(batch: Batch) -> Batch:
    order = batch.rand(batch.images.shape[1], 1, 1).argsort(1)
    return batch.but(images=batch.images.gather(1, order.expand_as(batch.images)))


class ChannelShuffle(ImageDefense):
    """A random permutation of each image's channels."""

    name = "channel-shuffle"
    groups = ("augmentations",)

    def declines(self, train: ImageSet) -> str | None:
        return None if train.shape[0] > 1 else "the images have one channel"

    def augment(self, batch: Batch) -> Batch:
        return shuffle_channels(batch)
