"""A list of image and label in an Excel workbook."""

from stcurate.errors import AnnotationError
from stcurate.formats import cells
from stcurate.formats.label_file import LabelFile
from stcurate.formats.listing import ListFormat, Listing, no_text
from stcurate.formats.tables import read_table


def _read(file: LabelFile) -> Listing:
    tables = {
        title: read_table(file, rows, "a workbook", unit="row") for title, rows in cells.sheets(file.path)
    }
    listings = {title: listing for title, listing in tables.items() if listing}
    if not listings:
        raise no_text(file.path, "a workbook that names no images")
    if len(listings) > 1:
        raise AnnotationError(
            f"{file.path}: the sheets {', '.join(listings)} all list images. Save each as a file of its own, "
            "or join them, with a column 'split'."
        )
    return listings.popitem()[1]


FORMAT = ListFormat("xlsx", "workbook", lambda _: True, _read)
