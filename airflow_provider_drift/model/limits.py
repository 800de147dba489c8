"""Sizes past which input is refused, each set well above real use."""

MAX_RECORD_BYTES = 64 << 20
MAX_DOCUMENT_BYTES = 512 << 20
MAX_DEPTH = 64
MAX_COLUMNS = 20_000
MAX_SHEET_CELLS = 50_000_000
