"""The plan, the keys and the stages, as plain functions."""
