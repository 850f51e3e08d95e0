"""Figures for a paper, drawn with matplotlib: plots of the numbers, and samples side by side."""
