"""Limits on input, far above what real benchmarks hold. `docs/limits.md` lists them."""

MASK_PIXELS = 2**30
IMAGE_SIDE = 2**20
DECODED_PIXELS = 160_000_000
POLYGON_VERTICES = 200_000
POLYGON_OUTLINE_PIXELS = 5_000_000
INSTANCES = 20_000
COORDINATE_FACTOR = 100
NESTING = 100
ROW_BYTES = 64 * 2**20
DOCUMENT_BYTES = 8 * 2**30
COLUMNS = 2_000
REPLY_CHARACTERS = 4 * 2**20

# A compressed file may grow to the larger of these two.
DECOMPRESSED_BYTES = 256 * 2**20
DECOMPRESSION_RATIO = 200
