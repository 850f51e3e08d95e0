"""xxh3-128 digests of settings and of bytes. Stores depend on these values: never change them."""

import json

import xxhash


def digest_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest(*parts: object) -> str:
    """The digest of JSON-like values. The order of a dict's keys does not matter."""
    return digest_bytes(json.dumps(parts, sort_keys=True, separators=(",", ":"), default=_as_text).encode())


def _as_text(value: object) -> str:
    return digest_bytes(value) if isinstance(value, bytes) else str(value)
