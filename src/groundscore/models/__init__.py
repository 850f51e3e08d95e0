"""Predictors, reply dialects, answering strategies, the segmenter and the judge."""
