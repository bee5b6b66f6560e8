"""The built-in ops, in a folder for each family. `definition` says how one is defined."""
