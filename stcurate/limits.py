"""Limits on input, far above real use. Past them, input is refused before it costs time or memory."""

MAX_PIXELS = 160_000_000  # per image; a 4K Uber-Text photo has 17M
MAX_IMAGE_BYTES = 1 << 30
MAX_LABEL_CHARS = 10_000
MAX_LINE_CHARS = 16_000_000  # a PaddleOCR line holds every word of a photo
MAX_POINTS = 10_000  # per outline; COCO-Text has up to 81
MAX_SETTINGS_BYTES = 1 << 20  # a recipe or preset
MAX_EXTENDS = 16  # recipes in one chain of `extends`
MAX_LABEL_FILE_BYTES = 4 << 30  # a JSON file that is read whole; TextOCR's has 272 MB
MAX_XML_BYTES = 256 << 20  # CVAT takes about 250 bytes for each box
MAX_EDITS_BYTES = 256 << 20  # an edit takes about 60
MAX_DECISION_BYTES = 4 << 20  # one request to the viewer; a page of 120 samples takes about 8 KB
MAX_LOCK_BYTES = 16 << 20  # a set takes about 300
MAX_EXAMPLES = 10_000  # that `check` lists of one kind in one set; all are counted
MAX_UNPACKED_BYTES = 4 << 30  # a workbook, or a row group of a Parquet file
MAX_ARCHIVE_GROWTH = 20  # a download unpacks to at most this many times its size, plus the slack
MAX_ARCHIVE_SLACK = 256 << 20
MAX_LINKED_BYTES = 32 << 20  # an image that a source only links to, such as a book cover
MAX_SEARCHED_FOLDERS = 5000  # below one folder, for a list's images; IAM has 1,539 forms
MAX_PATH_CHARS = 2048  # of an image in a label file
MAX_WHERE_CHARS = 100_000  # a `--where` condition; enough for a list of a thousand ids
