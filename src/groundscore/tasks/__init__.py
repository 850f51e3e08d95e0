"""Prefect tasks: one stage on one shard."""
