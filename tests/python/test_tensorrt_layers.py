"""Loops, conditionals and the less common layers, with values worked out by hand."""

import numpy as np
import pytest

import ingot.tensorrt as trt

Op = trt.ElementWiseOperation


def out(layer, index=0):
    return layer.get_output(index)


def combine(bench, a, b, op=Op.SUM):
    return out(bench.network.add_elementwise(a, b, op))


def stacked(loop, tensor, length, kind=trt.LoopOutput.CONCATENATE, axis=0):
    layer = loop.add_loop_output(tensor, kind, axis)
    layer.set_input(1, length)
    return out(layer)


def last(loop, recurrence):
    return out(loop.add_loop_output(out(recurrence), trt.LoopOutput.LAST_VALUE))


def test_a_counted_loop_iterates_and_stacks(bench):
    loop, count = bench.network.add_loop(), bench.constant(3, np.int32)
    loop.add_trip_limit(count, trt.TripLimit.COUNT)
    column = out(loop.add_iterator(bench.input((2, 3)), axis=1, reverse=True))
    total = loop.add_recurrence(bench.constant([0, 100]))
    grown = combine(bench, out(total), column)
    total.set_input(1, grown)
    outputs = (
        last(loop, total),
        stacked(loop, grown, count, axis=1),
        stacked(loop, column, count, trt.LoopOutput.REVERSE),
    )
    assert [each.shape for each in outputs] == [(2,), (2, 3), (3, 2)]
    results = bench.run(bench.build(*outputs), x=[[1, 2, 3], [4, 5, 6]])
    assert results == [[6, 115], [[3, 5, 6], [106, 111, 115]], [[1, 4], [2, 5], [3, 6]]]


def test_a_while_loop_tests_before_each_trip(bench):
    loop, limit = bench.network.add_loop(), bench.input(())
    a, b = loop.add_recurrence(bench.constant(1)), loop.add_recurrence(bench.constant(2))
    a.set_input(1, out(b))
    b.set_input(1, combine(bench, out(a), out(b)))
    loop.add_trip_limit(combine(bench, out(a), limit, Op.LESS), trt.TripLimit.WHILE)
    engine = bench.build(last(loop, a), stacked(loop, out(a), bench.constant(6, np.int32)))
    assert bench.run(engine, x=6) == [8, [1, 2, 3, 5, 0, 0]]
    assert bench.run(engine, x=0) == [1, [0] * 6]


def test_a_condition_may_read_an_iterator_to_its_end(bench):
    loop = bench.network.add_loop()
    item, total = out(loop.add_iterator(bench.input((3,)))), loop.add_recurrence(bench.constant(0))
    total.set_input(1, combine(bench, out(total), item))
    loop.add_trip_limit(bench.constant(3, np.int32), trt.TripLimit.COUNT)
    loop.add_trip_limit(combine(bench, item, bench.constant(0), Op.GREATER), trt.TripLimit.WHILE)
    engine = bench.build(last(loop, total))
    assert (bench.run(engine, x=[1, 2, 4]), bench.run(engine, x=[1, -2, 4])) == ([7], [1])


def test_a_conditional_and_a_loop_nest_in_a_loop(bench):
    outer, inner, branch = bench.network.add_loop(), bench.network.add_loop(), bench.network.add_if_conditional()
    two, row = bench.constant(2, np.int32), out(outer.add_iterator(bench.input((2, 2))))
    total = inner.add_recurrence(bench.constant(0))
    total.set_input(1, combine(bench, out(total), out(inner.add_iterator(row))))
    for loop in outer, inner:
        loop.add_trip_limit(two, trt.TripLimit.COUNT)
    row_sum = last(inner, total)
    branch.set_condition(combine(bench, row_sum, bench.constant(0), Op.GREATER))
    entered = out(branch.add_input(row_sum))
    chosen = out(branch.add_output(combine(bench, entered, entered, Op.PROD), entered))
    assert bench.run(bench.build(stacked(outer, chosen, two)), x=[[1, 2], [-3, -4]]) == [[9, -7]]


def test_a_value_cannot_leave_a_loop_by_itself(bench):
    loop = bench.network.add_loop()
    loop.add_trip_limit(bench.constant(2, np.int32), trt.TripLimit.COUNT)
    item = out(loop.add_iterator(bench.input((2,))))
    assert bench.build(item) is None
    assert "addLoopOutput" in bench.error()


def test_an_assertion_stops_a_run_with_its_message(bench):
    x = bench.input((-1,))
    bench.network.add_assertion(
        combine(bench, out(bench.network.add_shape(x)), bench.constant([3], np.int64), Op.LESS), "too long"
    )
    profile = bench.builder.create_optimization_profile()
    profile.set_shape("x", (1,), (2,), (9,))
    bench.config.add_optimization_profile(profile)
    engine = bench.build(out(bench.network.add_identity(x)))
    assert bench.run(engine, x=[1, 2]) == [[1, 2]]
    assert bench.run(engine, x=[1, 2, 3]) is None
    assert "too long" in bench.error()


def test_fills(bench):
    grid = bench.network.add_fill((2, 3), trt.FillOperation.LINSPACE, trt.int32)
    grid.alpha = 5
    grid.set_input(2, bench.constant([10, 1], np.int32))
    huge = bench.network.add_fill((2,), trt.FillOperation.LINSPACE, trt.int64)
    huge.alpha = 2**60 + 1
    noise = bench.network.add_fill((4000,), trt.FillOperation.RANDOM_UNIFORM)
    noise.alpha, noise.beta = 2, 3.0
    ramp, long, draws = bench.run(bench.build(out(grid), out(huge), out(noise)))
    assert (ramp, long) == ([[5, 6, 7], [15, 16, 17]], [2**60 + 1, 2**60 + 2])
    assert 2 <= min(draws) < 2.01 and 2.99 < max(draws) <= 3


@pytest.mark.parametrize("has_own_boxes", [False, True])
def test_nms_sorts_each_images_boxes_by_score(bench, has_own_boxes):
    boxes = np.tile(np.float32([[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]), (2, 1, 1))
    boxes = np.stack([boxes, boxes], 2) if has_own_boxes else boxes
    layer = bench.network.add_nms(bench.constant(boxes), bench.input((2, 3, 2)), bench.constant(5, np.int32))
    layer.set_input(3, bench.constant(0.5))
    layer.topk_box_limit = 4
    scores = [[[0.5, 0.1], [0.6, 0.9], [0.7, 0.2]], [[0, 0], [0, 0.3], [0.95, 0]]]
    rows = [[0, 1, 1], [0, 0, 2], [0, 0, 1], [1, 0, 2], [1, 1, 1]]
    assert bench.run(bench.build(out(layer), out(layer, 1)), x=scores) == [rows, 5]


def test_layers_along_one_axis(bench):
    x, network = bench.input((2, 3)), bench.network
    ragged = network.add_ragged_softmax(combine(bench, x, x, Op.SUB), bench.constant([[2], [0]], np.int32))
    reverse = network.add_reverse_sequence(x, bench.constant([2, 1, 2], np.int32))
    reverse.batch_axis, reverse.sequence_axis = 1, 0
    sums = network.add_cumulative(x, bench.constant(1, np.int32), trt.CumulativeOperation.SUM, True, True)
    part = network.add_slice(x, (1,), (2,), (1,))
    part.axes = (-1,)
    results = bench.run(bench.build(*map(out, (ragged, reverse, sums, part))), x=[[1, 2, 3], [4, 5, 6]])
    assert results == [[[0.5, 0.5, 0], [0, 0, 0]], [[4, 2, 6], [1, 5, 3]], [[5, 3, 0], [11, 6, 0]], [[2, 3], [5, 6]]]


def test_transformer_layers(bench):
    cache, network = bench.input((1, 1, 2, 2)), bench.network
    turned = network.add_rotary_embedding(
        bench.constant([[[[1, 2]]]]), bench.constant([[[0]]]), bench.constant([[[1]]]), False, 0
    )
    updated = out(
        network.add_kv_cache_update(cache, out(turned), bench.constant([1], np.int32), trt.KVCacheMode.LINEAR)
    )
    attention = network.add_attention(
        bench.constant(np.zeros((1, 2, 2, 2))), updated, updated, trt.AttentionNormalizationOp.SOFTMAX, True
    )
    engine = bench.build(updated, out(attention))
    assert engine.get_aliased_input_tensor(updated.name) == "x"
    assert bench.run(engine, x=[[[[4, 5], [9, 9]]]]) == [[[[[4, 5], [-2, 1]]]], [[[[4, 5], [1, 3]]] * 2]]
