cimport numpy

numpy.import_array()


def total(numbers: numpy.ndarray) -> float:
    return numbers.sum()
