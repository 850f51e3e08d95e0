"""Settings, Arrow table schemas and errors."""
