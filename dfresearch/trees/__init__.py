"""Trees as flat arrays. All compiled code is in this folder, and none of it is public.

`storage.py` draws how a tree is stored, `grow.py` writes those arrays and `predict.py` reads them.
"""
