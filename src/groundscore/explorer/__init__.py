"""The explorer: a local web app over a project's store."""
