# This module has only a C interface: see layer.pxd.
