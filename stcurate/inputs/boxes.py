"""What a box's four numbers mean. The usual orders look alike, so the sizes of the images decide."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice

from stcurate import images
from stcurate.errors import AnnotationError
from stcurate.formats.records import Record, rectangle
from stcurate.formats.shapes import between
from stcurate.inputs.found import Found, PackedRecords
from stcurate.recipe import Input
from stcurate.store.containers import Images, open_images

_ORDERS: dict[str, Callable[..., list[float]]] = {
    "xywh": rectangle,
    "xyxy": between,
    "cxcywh": lambda x, y, width, height: rectangle(x - width / 2, y - height / 2, width, height),
}
NONE = "none"  # the images are cut already

_MEASURED_IMAGES = 64
_MEASURED_BOXES = 1024
_SMALL_FILE = 8  # boxes
_OVERHANG = 0.05  # of an image's side, by which a box may still be inside it
_SLACK_PIXELS = 2
_FITS = 0.9  # the share of boxes inside their images that an order needs, when none is stated
_RULED_OUT = 0.75  # the other order must be under this
_STATED_FITS = 0.5

_Sized = list[tuple[Sequence[float], tuple[int, int]]]  # outlines with the sizes of their images


def settle_boxes(found: Sequence[Found], spec: Input) -> None:
    """Turn the boxes of these samples into outlines. The small files of a folder are judged together."""
    alike = defaultdict(list)
    for one in found:
        if one.traits.boxes:
            is_small = isinstance(one.records, PackedRecords) and len(one.records) < _SMALL_FILE
            alike[one.file.parent if is_small else one.file, one.traits.boxes, one.container].append(one)
    for (_, stated, container), same in alike.items():
        records = list(islice(chain.from_iterable(one.records for one in same), _MEASURED_BOXES))
        order = _order(records, stated, open_images(same[0].root, container), spec, str(same[0].file))
        for one in same:
            one.records = PackedRecords(_in_order(record, order) for record in one.records)


def _order(records: Sequence[Record], stated: str, store: Images, spec: Input, where: str) -> str:
    """Return the order of some records' boxes, or NONE. `stated` is what their file says, or `unknown`."""
    if spec.boxes:
        return spec.boxes
    sized = _with_sizes(records, store, upright=spec.exif == "upright")
    if not sized:
        return "xyxy"  # nothing can be cut, and the build says why
    has_boxes = any(len(outline) == 4 for outline, _ in sized)
    orders = (
        ["xywh", "xyxy"] if stated == "unknown" and has_boxes else ["xyxy" if stated == "unknown" else stated]
    )
    if any(_share(sized, order, _is_whole_image) >= _FITS for order in orders):
        return NONE
    shares = {order: _share(sized, order, _is_inside) for order in orders}
    best, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    if shares[best] >= (_FITS if others else _STATED_FITS) and all(
        shares[other] < _RULED_OUT for other in others
    ):
        return best
    if spec.columns and shares[best] < _STATED_FITS:
        return NONE
    example = ", ".join(f"{value:g}" for value in sized[0][0][:8])
    cause = "may be read in two ways" if shares[best] >= _STATED_FITS else "do not lie inside their images"
    raise AnnotationError(
        f"{where}: boxes such as {example} {cause}. Add --boxes xywh for x, y, width, height, "
        "or --boxes xyxy "
        "for left, top, right, bottom. If the images are cut already, add --boxes none."
    )


def _in_order(record: Record, order: str) -> Record:
    if order == NONE:
        record.polygon, record.key = None, ""
    elif record.polygon is not None:
        record.polygon = _outline(record.polygon, order)
    return record


def _outline(values: Sequence[float], order: str) -> Sequence[float]:
    return _ORDERS[order](*values) if len(values) == 4 else values


def _with_sizes(records: Sequence[Record], store: Images, *, upright: bool) -> _Sized:
    by_image = defaultdict(list)
    for record in records:
        if record.polygon and len(record.polygon) >= 4:
            by_image[record.image].append(record.polygon)
    sized: _Sized = []
    for image, outlines in islice(by_image.items(), _MEASURED_IMAGES):
        with suppress(images.UnreadableImageError):
            size = images.size(store.read(image.encode())[0], upright=upright)
            sized += [(outline, size) for outline in outlines]
    return sized


def _share(
    sized: _Sized, order: str, test: Callable[[Sequence[float], Sequence[float], int, int], bool]
) -> float:
    outlines = ((_outline(values, order), size) for values, size in sized)
    return sum(test(outline[::2], outline[1::2], *size) for outline, size in outlines) / len(sized)


def _is_inside(xs: Sequence[float], ys: Sequence[float], width: int, height: int) -> bool:
    return all(
        -side * _OVERHANG - _SLACK_PIXELS
        <= min(values)
        < max(values)
        <= side * (1 + _OVERHANG) + _SLACK_PIXELS
        for values, side in ((xs, width), (ys, height))
    )


def _is_whole_image(xs: Sequence[float], ys: Sequence[float], width: int, height: int) -> bool:
    """A box as large as its image says where the image was cut from."""
    return all(
        abs(max(values) - min(values) - side) <= _SLACK_PIXELS for values, side in ((xs, width), (ys, height))
    )
