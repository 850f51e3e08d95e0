"""File readers, and one module per benchmark layout."""
