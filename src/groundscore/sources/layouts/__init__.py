"""One module per benchmark layout."""
