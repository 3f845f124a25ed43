"""The size of a mipmapped image, computed apart from the compiled loop that it verifies."""

from clperf.model.objects import Image


def compute_mipmapped_size(image: Image) -> int:
    total = 0
    for level in range(image.levels):
        size = image.format.size
        for axis, extent in enumerate(image.shape.extent):
            size *= max(extent >> level, 1) if axis < image.shape.image_type.spatial else extent
        total += size
    return total
