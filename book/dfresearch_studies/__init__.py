"""The book's experiments, by its parts. ``idf-mnist`` is the ``EXPERIMENT`` in ``idf_mnist.py``."""
