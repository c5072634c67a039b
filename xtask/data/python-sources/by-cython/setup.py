import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

setup(ext_modules=cythonize(Extension("by_cython", ["by_cython.pyx"], include_dirs=[numpy.get_include()])))
