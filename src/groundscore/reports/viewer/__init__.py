"""The viewer of samples, which the report and the explorer share: its scripts, and the data that they draw."""
