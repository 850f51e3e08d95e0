"""The Python API. Each function imports what it needs, so that importing groundscore stays quick."""
