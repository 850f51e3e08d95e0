"""RLE kernels, rasterisers, boxes and matching."""
