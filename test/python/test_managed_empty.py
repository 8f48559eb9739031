"""`gpujit.managed_empty`."""

import weakref

import numpy as np
import pytest

import gpujit


@pytest.mark.parametrize("shape", [5, (3, 4), [2, np.int64(2)], (0, 3), ()], ids=str)
def test_it_is_like_numpy_empty(device, shape):
    array, model = gpujit.managed_empty(shape, "float32"), np.empty(shape, "float32")
    array[...] = 2
    assert (array.shape, array.dtype, array.sum()) == (model.shape, model.dtype, 2 * model.size)
    assert array.flags.c_contiguous


def test_the_memory_lives_as_long_as_a_view(device):
    array = gpujit.managed_empty(1000)
    memory, view = weakref.ref(array.base), array[10:]
    del array
    assert memory() is not None
    del view
    assert memory() is None


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        (-1, "f8", ValueError),
        (1.5, "f8", TypeError),
        (3, object, TypeError),
        (2**62, "f8", ValueError),
    ],
)
def test_bad_requests(shape, dtype, error):
    with pytest.raises(error):
        gpujit.managed_empty(shape, dtype)


def test_zeros_and_copies(device):
    assert gpujit.managed_zeros((3, 2), "int16").tolist() == [[0, 0]] * 3
    assert gpujit.managed_zeros((), "complex64") == 0
    matrix = np.arange(24.0).reshape(4, 6)
    for source in (matrix, matrix.T, matrix[::2, 1:]):
        copied = gpujit.managed_copy(source)
        np.testing.assert_equal(copied, source)
        assert (copied.flags.fnc, copied.flags.forc) == (source.flags.fnc, True)
