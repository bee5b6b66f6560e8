"""Variables, hash tables, and the files that fill them."""
