"""What runs inside the worker process.

The worker may be Python 3.8 without groundscore. So these files import only the standard library, each other,
`core/tensors.py` and `core/frames.py`, and NumPy and Pillow when a model first uses an image or an array.
Messages hold only built-in types.
"""
