"""Short names for cases. An ID with all its coordinates is too long for a table."""

from collections import Counter
from collections.abc import Iterable

from clperf.model.ids import split_id

SHAPES = ("image", "src", "dst")
ORIGINS = ("at", "from", "to")
_SELF_EXPLAINING = {"size", "format", "host", "mode", "width", "memory", "access", "op", *SHAPES}


def get_image_type(shape: str) -> str:
    return shape.partition(".")[0]


def is_whole(axes: dict[str, str]) -> bool:
    """Whether the region is all of every image that the case names."""
    region = axes.get("region", "").split("x")
    extents = [axes[key].partition(".")[2].split("x") for key in SHAPES if key in axes]
    return bool(extents) and all([*extent, "1", "1"][:3] == region for extent in extents)


def make_label(name: str, axes: dict[str, str], common_format: str | None = None) -> str:
    """The case without its implied axes: zero origins, a whole region, a `dst` equal to `src`."""
    words = [name]
    for key, value in axes.items():
        if (
            (key in ORIGINS and value == "0x0x0")
            or (key == "region" and is_whole(axes))
            or (key == "dst" and value == axes.get("src"))
            or (key == "format" and value == common_format)
        ):
            continue
        if key == "dst" and "src" in axes:
            words.append(f"to {value}")
        elif value == "yes" and "actions" in axes:  # A sequence has many features.
            words.append(key)
        elif key == "size" and value.isdigit():
            words.append(f"{value}B")
        else:
            words.append(value if key in _SELF_EXPLAINING else f"{key}={value}")
    return " ".join(words)


class Labels:
    """Labels for a set of cases, no two alike."""

    def __init__(self, ids: Iterable[str]) -> None:
        cases = {case_id: split_id(case_id) for case_id in ids}
        formats = Counter(axes["format"] for _, axes in cases.values() if "format" in axes)
        common_format = next((name for name, count in formats.most_common(1) if count > 2), None)
        short = {
            case_id: make_label(name, axes, common_format)
            for case_id, (name, axes) in cases.items()
        }
        uses = Counter(short.values())
        self._labels = {
            case_id: text if uses[text] == 1 else case_id for case_id, text in short.items()
        }
        self.legend = f"Images are {common_format} unless named." if common_format else ""

    def __getitem__(self, case_id: str) -> str:
        return self._labels[case_id]
