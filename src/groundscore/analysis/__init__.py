"""Intervals, comparisons, weak subgroups and synergy."""
