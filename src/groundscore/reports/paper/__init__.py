"""Tables for a paper: models by the columns of one benchmark or of several, with a column for each metric."""
