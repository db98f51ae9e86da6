import keras
import numpy as np
import pytest
from keras import ops

import pycbc_dlwave
from pycbc_dlwave.common import backend
from pycbc_dlwave.common.errors import RunError

pytestmark = pytest.mark.keras
LONG_INDEX = 1024
on_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="it is about the ways of TensorFlow"
)


def round_to_tf32(tensor):
    """Keep 10 of a float32's 23 bits, as a recent GPU does with the factors of a product."""
    values = ops.convert_to_numpy(tensor)
    if values.dtype != np.float32:
        return tensor
    return ((values.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32)


@pytest.fixture
def tf32_gpu(monkeypatch):
    """Make `ops.matmul` round as it does on a GPU with TensorFlow's default settings."""
    matmul = ops.matmul
    monkeypatch.setattr(ops, "matmul", lambda a, b: matmul(round_to_tf32(a), round_to_tf32(b)))
    monkeypatch.setattr(backend, "gpu_is_visible", lambda: True)
    with backend.untraced():
        yield


@on_tensorflow
@pytest.mark.usefixtures("tf32_gpu")
def test_a_precise_product_keeps_a_large_phase_under_tf32():
    rng = np.random.default_rng(0)
    coefficients = rng.normal(0, 3000, (8, 13)).astype("f4")
    basis = rng.standard_normal((13, 500)).astype("f4")
    phase = coefficients.astype(float) @ basis.astype(float)
    assert abs(backend.to_host(ops.matmul(coefficients, basis)) - phase).max() > 3
    assert abs(backend.to_host(backend.precise_matmul(coefficients, basis)) - phase).max() < 0.01


@on_tensorflow
@pytest.mark.usefixtures("tf32_gpu")
def test_an_extraction_keeps_its_precision_under_tf32(event, result):
    found = event.extract()
    assert found.snr == pytest.approx(result.snr, rel=1e-5)
    error = np.linalg.norm(found.whitened.numpy() - result.whitened.numpy())
    assert error < 1e-3 * result.snr


def test_a_graph_is_traced_once_for_each_shape_and_each_nest_of_arguments():
    traces = []

    def count_and_sum(parts, rest):
        traces.append(1)
        return len(parts) * sum(parts) + sum(rest)

    graph = backend.compiled(count_and_sum)
    assert not traces
    ones = np.ones(3, "f4")
    assert graph([ones], [ones, ones]).tolist() == [3, 3, 3]
    assert graph([2 * ones], [ones, ones]).tolist() == [4, 4, 4]
    assert len(traces) == 1
    assert graph([ones, ones], [ones]).tolist() == [5, 5, 5]
    assert graph([ones[:1]], [ones[:1], ones[:1]]).tolist() == [3]
    assert len(traces) == 3


@on_tensorflow
def test_running_our_graphs_untraced_leaves_the_users_traced():
    import tensorflow as tf

    def is_eager(_):
        return tf.constant(tf.executing_eagerly())

    with backend.untraced():
        assert backend.compiled(is_eager)(1.0)
        assert not tf.function(is_eager)(1.0)
    assert not backend.compiled(is_eager)(1.0)


def fail_to_allocate():
    if keras.backend.backend() == "jax":
        backend.to_host(ops.ones((2**24, 2**24)))
    import tensorflow as tf

    # TensorFlow's allocator would try for ten seconds before it raised this.
    raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")


def test_a_failed_allocation_is_explained_and_no_other_error_is():
    with (
        pytest.raises(RunError, match="out of memory; use less"),
        backend.explaining_lack_of_memory("use less"),
    ):
        fail_to_allocate()
    with pytest.raises(ZeroDivisionError), backend.explaining_lack_of_memory("use less"):
        _ = 1 / 0


@on_tensorflow
def test_no_graph_does_long_int32_arithmetic_which_would_stay_on_the_host(event, monkeypatch):
    import tensorflow as tf

    graphs = set()
    call = tf.types.experimental.ConcreteFunction
    (concrete,) = [each for each in call.__subclasses__() if hasattr(each, "graph")]
    run = concrete.__call__
    monkeypatch.setattr(
        concrete, "__call__", lambda self, *args: graphs.add(self.graph) or run(self, *args)
    )
    assert event.extract().waveform.numpy().any()
    assert len(pycbc_dlwave.scan(event.series(), channel="E1:STRAIN")) == 1

    operations = [operation for graph in graphs for operation in graph.get_operations()]
    assert {"FFT", "GatherV2", "UnsortedSegmentSum"} <= {each.type for each in operations}
    long_int32 = {
        f"{operation.type} of {tensor.shape}"
        for operation in operations
        for tensor in operation.inputs
        if tensor.dtype == tf.int32 and (tensor.shape.num_elements() or 0) > LONG_INDEX
    }
    assert not long_int32
