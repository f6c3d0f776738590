"""Presents that come back as pasts, as NumPy's arrays and as PyTorch's tensors on its best device."""

import gc
import weakref

import numpy as np
import pytest
import torch

import ingot
from small_models import model

APPENDING = """(float[B, 2, P, 4] past, float[B, 2, L, 4] x) => (float[B, 2, T, 4] present, float[B, 2, 4] sums)
    <int64[1] two = {2}> { present = Concat<axis = 2>(past, x) sums = ReduceSum<keepdims = 0>(present, two) }"""
RANDOM = np.random.default_rng(0)


class Library:
    def __init__(self, name):
        self.is_torch = name == "torch"
        self.device = "cuda" if self.is_torch and torch.cuda.is_available() else "cpu"
        self.engine = ingot.Engine.build(model(APPENDING), effort=0, device=self.device)

    def array(self, values):
        return torch.tensor(values, device=self.device) if self.is_torch else values

    def values(self, array):
        return array.cpu().numpy() if self.is_torch else array

    def address(self, array):
        return array.data_ptr() if self.is_torch else array.ctypes.data

    def start(self):
        nothing = np.zeros((3, 2, 0, 4), np.float32)
        return self.array(nothing), nothing

    def advance(self, context, state, count=1):
        """A state is a cache, and the values that it should have."""
        x = RANDOM.integers(9, size=(3, 2, count, 4)).astype(np.float32)
        outputs = context.run({"past": state[0], "x": self.array(x)})
        expected = np.concatenate([state[1], x], 2)
        assert list(outputs) == ["present", "sums"]
        np.testing.assert_array_equal(self.values(outputs["sums"]), expected.sum(2))
        return outputs["present"], expected

    def check(self, states):
        for cache, expected in states:
            np.testing.assert_array_equal(self.values(cache), expected)


@pytest.fixture(scope="module", params=["numpy", "torch"])
def library(request):
    return Library(request.param)


def history(library, context, counts):
    states = [library.start()]
    for count in counts:
        states.append(library.advance(context, states[-1], count))
    return states[1:]


def test_a_present_that_is_fed_back_grows_in_place(library):
    states = history(library, library.engine.context(grow_caches=True), [20, 1, 1, 106, 1, 0, 1, 300, 1])
    addresses = [library.address(cache) for cache, _ in states]
    assert [addresses.index(each) for each in addresses] == [0, 1, 1, 1, 4, 4, 4, 7, 7]
    library.check(states)


def test_a_cache_that_is_forked_or_rewound_is_copied(library):
    contexts = [library.engine.context(grow_caches=True) for _ in range(2)]
    prompt, shared = history(library, contexts[0], [20, 1])
    forks = [shared, shared, shared, prompt]
    for _ in range(3):
        forks = [library.advance(contexts[i % 2], fork) for i, fork in enumerate(forks)]
    assert library.address(forks[0][0]) == library.address(shared[0])
    assert len({library.address(cache) for cache, _ in forks}) == 4
    library.check([prompt, shared, *forks])


def test_a_present_may_be_written_or_cut_before_it_comes_back(library):
    context = library.engine.context(grow_caches=True)
    cache, expected = history(library, context, [5, 1, 1])[-1]
    cache[1] = expected[1] = 0
    longer = library.advance(context, (cache, expected))
    shorter = library.advance(context, (longer[0][:, :, :3], longer[1][:, :, :3]))
    library.check([longer, shorter])


def test_by_default_a_write_to_one_present_changes_no_other(library):
    states = history(library, library.engine.context(), [5, 1, 1, 1])
    states[-1][0][...] = states[-1][1][...] = -1
    assert len({library.address(cache) for cache, _ in states}) == 4
    assert all(library.values(cache).flags.c_contiguous for cache, _ in states)
    library.check(states)


def test_a_cache_grows_to_the_end_of_its_profile():
    library = Library("numpy")
    ranges = {"past": [(3, 2, n, 4) for n in (0, 4, 9)], "x": [(3, 2, 1, 4)] * 3}
    context = ingot.Engine.build(model(APPENDING), effort=0, device="cpu", profiles=ranges).context(grow_caches=True)
    states = history(library, context, [1] * 10)
    assert np.shares_memory(states[1][0], states[-1][0])
    with pytest.raises(ingot.Error, match=r"has shape \[3, 2, 10, 4\]"):
        library.advance(context, states[-1])
    library.check(states)


def test_the_memory_goes_with_the_last_present():
    library = Library("numpy")
    context = library.engine.context(grow_caches=True)
    memory = weakref.ref(history(library, context, [5, 1, 1])[-1][0].base)
    gc.collect()
    assert memory() is None
