"""Keras models of every generation.

containers -> dialects -> architecture -> tracing, over the table of layers -> binding of weights -> a ModelDef
"""
