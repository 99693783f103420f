"""One module for each family of file formats. `points/files.py` lists them."""
