"""Counts, choices and words in a span of a reply."""
