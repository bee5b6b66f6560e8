"""python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import tailrace

extension = Extension("bags", ["bags.pyx"], include_dirs=[tailrace.get_include()])
setup(name="bags", ext_modules=cythonize([extension], include_path=[tailrace.get_include()], language_level=3))
