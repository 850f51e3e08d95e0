"""The `errors` command."""


def errors() -> None:
    """Count each model's failures by kind, and list the likely label errors."""
    raise NotImplementedError
