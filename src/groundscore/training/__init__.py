"""Scoring inside a training loop: the `Evaluator` and its parts."""
