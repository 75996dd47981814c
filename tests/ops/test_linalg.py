"""What the case table cannot say about linear algebra: failures, special matrices, and large ones."""

import time
from concurrent import futures

import numpy as np
import pytest
import scipy.linalg
from grpc_health.v1 import health_pb2, health_pb2_grpc

import teletensor as tt
from teletensor_protocol import codec
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.cases import complexes, floats
from tests.support.compare import assert_same, leaves

la = tt.linalg
SPD = np.array([[4, 12, -16], [12, 37, -43], [-16, -43, 98]])
SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
MAY_FAIL = "cholesky eig eigh eigvals eigvalsh inv matrix_rank pinv qr spd_det spd_inv svd svdvals"


def test_positive_definite_example(session):
    assert_same(la.spd_det(SPD), 36.0)
    assert_same(la.spd_inv(SPD)[0], [1777 / 36, -122 / 9, 19 / 9])


def test_spd_det_survives_pivots_whose_running_product_overflows(session):
    assert_same(la.spd_det(np.diag(np.float32([1e30] * 3 + [1e-30] * 3))), np.float32(1))


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_matrix_that_is_not_finite_raises_on_the_calling_line(session, value):
    x = tt.asarray([[value, 1, 1], [1, 2, 1], [1, 1, 3]])
    for name in MAY_FAIL.split():
        with pytest.raises(np.linalg.LinAlgError, match=f"{name}: a matrix holds an infinity or NaN"):
            getattr(la, name)(x)
    with pytest.raises(la.LinAlgError):
        la.solve(x, tt.ones(3))


def test_ops_that_cannot_fail_do_not_wait_and_mark_only_the_unfit_matrix(session):
    x = tt.asarray([[[np.inf, 1], [1, 2]], [[3, 0], [0, 1]]])
    before = session.stats().round_trips
    idle = session.stats().round_trips - before
    results = [la.det(x), la.slogdet(x).sign, la.matrix_norm(x, ord=2), la.matrix_norm(x, ord="nuc")]
    la.matrix_power(x, 2)
    assert session.stats().round_trips - before == 2 * idle
    assert_same(tt.stack(results), [[np.nan, 3], [np.nan, 1], [np.nan, 3], [np.nan, 4]])


def test_singular_and_indefinite_matrices(session):
    batch = np.stack([np.eye(2), SINGULAR])
    for function in (la.inv, lambda x: la.solve(x, np.ones(2)), lambda x: la.matrix_power(x, -1)):
        with pytest.raises(la.LinAlgError, match="Singular matrix"):
            function(batch)
    for function in (la.cholesky, la.spd_inv, la.spd_det):
        with pytest.raises(la.LinAlgError, match="not positive definite"):
            function([[1.0, 2.0], [2.0, 1.0]])
    assert_same(tt.stack([la.det(SINGULAR), *la.slogdet(SINGULAR)]), [0, 0, -np.inf])
    assert_same(la.pinv(SINGULAR), SINGULAR / 25)
    assert la.matrix_rank(batch).tolist() == [2, 1]


def test_a_recorded_function_defers_the_failure(cpu):
    invert = tt.jit(la.inv)
    assert_same(invert(tt.asarray(2 * np.eye(2))), np.eye(2) / 2)
    spoiled = invert(tt.asarray(SINGULAR))
    with pytest.raises(la.LinAlgError):
        spoiled.numpy()


def test_execute_takes_a_negative_power(server, device):
    request = pb.ExecuteRequest(op="matrix_power", device=device, attrs={"n": codec.encode_scalar(-2)})
    request.inputs.add(tensor=codec.encode_tensor(SPD, raw=True))
    (output,) = server.stub.Execute(request).outputs
    assert_same(codec.decode_tensor(output.tensor), np.linalg.matrix_power(SPD, -2))


def test_results_have_the_names_of_the_standard(cpu):
    assert la.eig(SPD)._fields == la.eigh(SPD)._fields == ("eigenvalues", "eigenvectors")
    assert (la.qr(SPD)._fields, la.svd(SPD)._fields) == (("Q", "R"), ("U", "S", "Vh"))
    assert la.slogdet(SPD)._fields == ("sign", "logabsdet")


def test_huge_batches_of_empty_matrices_take_no_time(session):
    squares, oblong = tt.zeros((2**20, 2**20, 0, 0)), tt.zeros((2**20, 0, 2**20))
    for function in (la.cholesky, la.eig, la.eigh, la.eigvals, la.eigvalsh, la.inv, la.spd_inv, la.qr, la.svd):
        assert all(x.numpy().size == 0 for x in leaves(function(squares)))
    for x in (oblong, oblong.mT):
        results = [la.pinv(x), la.qr(x), la.svd(x, full_matrices=False), la.svdvals(x), la.diagonal(x)]
        assert all(result.numpy().size == 0 for result in leaves(results))
        assert not tt.any(la.matrix_rank(x) + la.matrix_norm(x, ord=2) + la.matrix_norm(x, ord=1) + la.trace(x))
    assert la.matrix_power(squares, 3).numpy().size == la.solve(squares, squares).numpy().size == 0
    assert (oblong @ oblong.mT).numpy().size == 0


def test_extreme_attributes(session):
    x = tt.asarray(np.eye(2))
    for extreme in (2**63 - 1, -(2**63) + 1):
        assert la.diagonal(x, offset=extreme).tolist() == []
        assert float(la.trace(x, offset=extreme)) == 0
        assert_same(la.matrix_power(x, extreme), np.eye(2))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: la.inv(tt.ones((2, 3))), la.LinAlgError, r"inv: expected square matrices, not shape \(2, 3\)"),
        (lambda: la.svd(tt.ones(3)), la.LinAlgError, "expected matrices"),
        (lambda: la.solve(tt.ones((3, 3)), tt.ones(2)), ValueError, "vector of length 3"),
        (lambda: la.solve(tt.ones((2, 3, 3)), tt.ones((4, 3, 1))), ValueError, "do not broadcast"),
        (lambda: la.qr(tt.ones((2, 2)), mode="raw"), TypeError, "Householder"),
        (lambda: la.matrix_norm(tt.ones((2, 2)), ord=3), ValueError, "one of fro, nuc"),
        (lambda: la.matrix_norm(tt.ones((2, 0)), ord=-1), ValueError, "is a minimum"),
        (lambda: la.vector_norm(tt.ones(2), ord="fro"), TypeError, "ord must be float"),
        (lambda: la.vector_norm(tt.ones(2), axis=1), np.exceptions.AxisError, "axis 1"),
        (lambda: la.matrix_power(tt.ones((2, 2)), 0.5), TypeError, "n must be int"),
        (lambda: la.pinv(tt.ones((2, 2)), rtol=tt.ones(2)), ValueError, "rtol of shape"),
        (lambda: la.pinv(tt.ones((2, 2)), rtol=1j), TypeError, "rtol"),
    ],
)
def test_mistakes(cpu, call, error, words):
    with pytest.raises(error, match=words) as caught:
        call()
    assert isinstance(caught.value, tt.Error)


def gradient(function, x):
    return tt.grad(lambda x: tt.sum(function(x)))(tt.asarray(x))


def test_gradient_of_the_determinant_of_singular_matrices(session):
    x = np.stack([np.arange(9.0).reshape(3, 3), np.diag([2.0, 3.0, 0.0]), np.ones((3, 3)), floats(3, 3)])
    cofactors = np.cross(np.roll(x, -1, axis=1), np.roll(x, -2, axis=1))
    assert_same(gradient(la.det, x), cofactors)
    assert_same(gradient(lambda x: tt.real(la.det(x * (1 + 2j))), x), cofactors * ((1 + 2j) ** 3).real)
    with pytest.raises(la.LinAlgError):
        gradient(lambda x: la.slogdet(x).logabsdet, SINGULAR)


def test_gradients_of_complex_matrices(session):
    x, shift, step = floats(3, 3), complexes(3, 3), 1e-6 * floats(3, 3, seed=1)
    for function in [
        lambda xp, z: xp.linalg.inv(z),
        lambda xp, z: xp.linalg.det(z),
        lambda xp, z: xp.linalg.solve(z, z.mT),
        lambda xp, z: xp.linalg.matrix_power(z, 3),
        lambda xp, z: xp.linalg.svdvals(z),
        lambda xp, z: xp.linalg.vecdot(z, z.mT),
        lambda xp, z: xp.linalg.cross(z, z.mT),
        lambda xp, z: xp.einsum("ij,jj->i", z, z),
        lambda xp, z: sum(xp.linalg.vector_norm(z, ord=order) for order in (1, 2, 3, np.inf)),
        lambda xp, z: sum(xp.linalg.matrix_norm(z, ord=order) for order in (1, 2, "fro", "nuc")),
        lambda xp, z: xp.fft.fftn(z) * xp.fft.hfft(z, n=3) * xp.fft.irfft(z, n=3),
    ]:

        def scalar(xp, x, function=function):
            return xp.sum(xp.real(function(xp, x * (1 + 2j) + shift) * (2 - 1j)))

        ours = np.sum(gradient(lambda x, scalar=scalar: scalar(tt, x), x).numpy() * step)
        assert ours == pytest.approx((scalar(np, x + step) - scalar(np, x - step)) / 2, rel=1e-5)


def test_gradients_of_norms_at_zero_and_at_ties(session):
    for order in (2, 1, 3, 0.5, -1, np.inf):
        assert_same(gradient(lambda x, order=order: la.vector_norm(x, ord=order), np.zeros(2)), np.zeros(2))
    assert_same(gradient(lambda x: la.vector_norm(x, ord=np.inf), [2.0, -2.0, 1.0]), [0.5, -0.5, 0])
    assert_same(gradient(la.matrix_norm, np.zeros((2, 2))), np.zeros((2, 2)))


def test_coinciding_values_matter_only_to_gradients_through_the_vectors(session):
    assert_same(gradient(lambda x: la.eigh(x).eigenvalues, np.eye(3)), np.eye(3))
    assert_same(gradient(lambda x: la.svd(x, full_matrices=False).S, np.eye(3, 2)), np.eye(3, 2))

    def root(x):
        values, vectors = la.eigh(x)
        return vectors * tt.sqrt(values) @ vectors.mT

    assert np.isnan(gradient(root, np.eye(2)).numpy()).any()


@pytest.mark.parametrize("shift", [0, 0.5j])
def test_the_gradient_of_eigenvectors_follows_their_phase(session, shift):
    """The case table checks what is free of the phase. This is the slope of whichever vectors the device gives."""
    x, direction, weights = (floats(5, 5, seed=seed) for seed in range(3))

    def loss(x):
        vectors = la.eig(x + shift * weights if shift else x).eigenvectors
        return tt.sum(tt.real(vectors) * weights + tt.imag(vectors) * weights.T)

    slope = float(loss(tt.asarray(x + 1e-6 * direction)) - loss(tt.asarray(x - 1e-6 * direction))) / 2e-6
    assert np.sum(tt.grad(loss)(x).numpy() * direction) == pytest.approx(slope, rel=1e-5)


def test_eigenvalues_that_coincide_have_a_gradient(session):
    assert_same(gradient(lambda x: tt.real(la.eigvals(x)) ** 2, 3 * np.eye(2)), 6 * np.eye(2))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: la.svd(x).U, "full_matrices=False"),
        (lambda x: la.qr(x, mode="complete").Q, 'mode="reduced"'),
        (lambda x: la.pinv(x, rtol=0.5), "no gradient with rtol"),
        (lambda x: la.eigvalsh(x[:2] * 1j), "eigvalsh has no gradient for complex values"),
    ],
)
def test_missing_gradients_say_so(cpu, function, words):
    with pytest.raises(tt.Error, match=words):
        gradient(function, floats(3, 2))


def test_large_matrices_which_take_other_routes(session):
    """On NumPy those that release the GIL, and on PyTorch one that avoids a fault of MKL's in batches."""
    x = floats(2, 220, 220) / 8
    for square in (x, x[0] * (1 + 0.5j), np.float32(x[0] + 4 * np.eye(220))):
        for ours, theirs in zip(la.slogdet(square), np.linalg.slogdet(square), strict=True):
            assert_same(ours, theirs)
    assert_same(tt.stack(la.slogdet(np.ones((220, 220)))), [0, -np.inf])
    assert_same(la.inv(x), np.linalg.inv(x), 100)
    assert_same(np.sort(abs(la.eigvals(x).numpy())), np.sort(np.abs([scipy.linalg.eigvals(matrix) for matrix in x])))
    tall = floats(2, 600, 90)
    assert_same(la.svdvals(tall), np.linalg.svdvals(tall))
    for mode in ("reduced", "complete"):
        for ours, theirs in zip(la.qr(tall, mode=mode), np.linalg.qr(tall, mode), strict=True):
            assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("shape", "function", "share"),
    [
        pytest.param((3600, 3600), la.det, 0.5, id="det"),
        pytest.param((20_000, 300), la.svdvals, 0.5, id="svdvals", marks=pytest.mark.slow),
        pytest.param((20_000, 300), lambda x: la.qr(x).R, 0.2, id="qr", marks=pytest.mark.slow),
        pytest.param((20, 1), lambda x: (y := tt.broadcast_to(x.astype(int), (20, 2**21))) @ y.T, 0.5, id="matmul"),
    ],
)
def test_others_are_answered_during_one_long_op(server, cpu, shape, function, share):
    """An op that kept the GIL would be one silence of more than `share` of its time, however fast the machine is."""
    x, health = tt.asarray(floats(*shape)), health_pb2_grpc.HealthStub(server.channel)
    with server.connect(device="cpu") as other, futures.ThreadPoolExecutor(1) as pool:
        one = tt.asarray(1, device=other.device())
        cpu.sync()
        answers = [time.monotonic()]
        work = pool.submit(lambda: function(x).numpy())
        while futures.wait([work], 0.01).not_done:
            assert health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING
            assert int(one + 1) == 2
            answers.append(time.monotonic())
        work.result()
    assert max(np.diff(answers)) < share * (answers[-1] - answers[0])
