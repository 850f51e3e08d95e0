"""Limits on input, far above what real benchmarks hold. `docs/limits.md` lists them."""

MASK_PIXELS = 2**30
IMAGE_SIDE = 2**20
# In compressed RLE, no run of a mask within the pixel limit needs more.
CHARACTERS_PER_RUN = 7
DECODED_PIXELS = 160_000_000
ARRAY_BYTES = 4 * 2**30
IMAGE_MASK_RUNS = 30_000_000
POLYGON_VERTICES = 200_000
POLYGON_OUTLINE_PIXELS = 5_000_000
SAMPLE_OUTLINE_PIXELS = 50_000_000
INSTANCES = 20_000
FRAMES = 1_000_000
COORDINATE_FACTOR = 100
NESTING = 100
ROW_BYTES = 64 * 2**20
DOCUMENT_BYTES = 8 * 2**30
COLUMNS = 2_000
SHEET_ROWS = 2**20
PYTHON_LITERAL_CHARACTERS = 2 * 2**20
REPLY_CHARACTERS = 4 * 2**20
RESPONSE_BYTES = 256 * 2**20
EXTRA_CHARACTERS = 2**20

# A compressed file may grow to the larger of these two.
DECOMPRESSED_BYTES = 256 * 2**20
DECOMPRESSION_RATIO = 200


def unpacked_bytes(packed_bytes: int) -> int:
    return max(DECOMPRESSED_BYTES, packed_bytes * DECOMPRESSION_RATIO)
