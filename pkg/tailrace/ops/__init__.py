"""The built-in ops, one module a family. `table` says how one is defined."""
