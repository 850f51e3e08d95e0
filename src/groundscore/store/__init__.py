"""Parquet files, commits, leases and the journal through fsspec, and DuckDB."""
