"""Time a large array with a tolerance against NumPy's compressed files, in which pytest-regressions keeps arrays.

Run `python tests/benchmarks/expect_tolerance_speed.py`. The figures are CPU time without the disk, the least of five.
"""

import argparse
import io
import time
import timeit

import numpy as np

from trueup.expect.actual import Actual
from trueup.expect.files import fileformat

RTOL = 1e-4


def store(array):
    return fileformat.encode(Actual(array, RTOL, None, ()).rendering).encode()


def compare(array, data):
    assert Actual(array, RTOL, None, ()).is_close_to(fileformat.rendering_of(fileformat.decode(data)))[0]


def numpy_store(array):
    np.savez_compressed(file := io.BytesIO(), array)
    return file.getvalue()


def numpy_compare(array, data):
    # `assert_allclose` does more, and would make the peer look slower.
    assert np.allclose(array, np.load(io.BytesIO(data))["arr_0"], RTOL, 0)  # trueup: ignore[array-predicate]


def seconds(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), timer=time.process_time, number=1, repeat=5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--floats", type=int, default=1_000_000)
    array = np.random.default_rng(0).standard_normal(parser.parse_args().floats, np.float32)
    close = array * np.float32(1 + RTOL / 10)
    times = {
        "store": (seconds(store, array), seconds(numpy_store, array)),
        "compare": (seconds(compare, close, store(array)), seconds(numpy_compare, close, numpy_store(array))),
    }
    for job, (ours, theirs) in times.items():
        print(f"{job}: trueup {ours:.3f} s, NumPy {theirs:.3f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
