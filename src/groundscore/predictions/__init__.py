"""From what a model wrote to predictions."""
