"""Boxes, points, polygons and masks in a span of a reply."""
