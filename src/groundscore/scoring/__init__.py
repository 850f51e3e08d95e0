"""Per-sample statistics, answer matching, protocols and metrics."""
