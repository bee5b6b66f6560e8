"""Puts float16 and bfloat16 graphs on the float32 kernels. docs/migrating.md states which roundings stay."""
