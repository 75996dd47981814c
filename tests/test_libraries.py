"""scikit-learn and SciPy, unmodified, on remote handles.

They read `SCIPY_ARRAY_API` when they are imported, so each check runs in a worker process that starts with it.
"""

import contextlib
import multiprocessing
import re
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import teletensor as tt
from tests.support.cases import floats
from tests.support.compare import assert_same, leaves
from tests.support.servers import clean_environment

TAGGED = [
    "Binarizer",
    "GaussianNB",
    "KernelCenterer",
    "LabelEncoder",
    "LinearDiscriminantAnalysis",
    "LogisticRegression",
    "MinMaxScaler",
    "Normalizer",
    "Nystroem",
    "PCA",
    "PoissonRegressor",
    "PolynomialFeatures",
    "Ridge",
    "RidgeCV",
    "RidgeClassifierCV",
    "StandardScaler",
]
if [int(part) for part in version("scikit-learn").split(".")[:2]] >= [1, 10]:
    TAGGED += ["LabelBinarizer", "LedoitWolf", "LogisticRegressionCV", "MaxAbsScaler", "OAS", "RidgeClassifier"]
DOWNLOADING = []
if [int(part) for part in version("scipy").split(".")[:2]] < [1, 17]:
    DOWNLOADING += ["integrate.cumulative_simpson", "signal.fftconvolve", "special.softmax"]
METHODS = [
    "decision_function",
    "mahalanobis",
    "predict",
    "predict_log_proba",
    "predict_proba",
    "score_samples",
    "transform",
]


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SCIPY_ARRAY_API", "1")
            pool.submit(int).result()
        yield pool


@pytest.fixture
def check(worker, server, device):
    return lambda function, *args: worker.submit(connected, server.address, device, function, *args).result()


def connected(address, device, function, *args):
    with tt.connect(address, device=device) as session:
        return function(session, *args)


def tagged_estimators():
    from sklearn.utils import all_estimators, get_tags

    found = []
    for name, estimator in all_estimators():
        # Those that wrap another estimator cannot be made without one.
        with contextlib.suppress(TypeError, AttributeError), warnings.catch_warnings(action="ignore"):
            found += [name] * get_tags(estimator()).array_api_support
    return found


def test_no_estimator_with_the_tag_is_left_out(worker):
    assert worker.submit(tagged_estimators).result() == sorted(TAGGED)


def make(name, **settings):
    from sklearn.utils import all_estimators

    if name == "Pipeline":
        settings = {"steps": [(step, make(step)) for step in ("StandardScaler", "PCA", "LogisticRegression")]}
    elif name == "FeatureUnion":
        settings = {"transformer_list": [(step, make(step)) for step in ("Normalizer", "MinMaxScaler")]}
    elif "estimator" in settings:
        settings["estimator"] = make(settings["estimator"])
    estimator = dict(all_estimators())[name](**settings)
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params() else estimator


def fit_and_apply(estimator, x, y):
    if type(estimator).__name__ in ("LabelBinarizer", "LabelEncoder"):
        codes = estimator.fit(3 * y).transform(3 * y)
        return {"transform": codes, "inverse_transform": estimator.inverse_transform(codes)}
    x = x @ x.T if type(estimator).__name__ == "KernelCenterer" else x
    estimator.fit(x, y)
    return {method: getattr(estimator, method)(x) for method in METHODS if hasattr(estimator, method)}


def agrees_with_numpy(session, name, settings):
    import sklearn

    y = np.arange(120) % 3
    x = floats(120, 6) * np.arange(1, 7) / 3 + floats(3, 6)[y]
    with sklearn.config_context(array_api_dispatch=True):
        expected = fit_and_apply(make(name, **settings), x, y)
        actual = fit_and_apply(make(name, **settings), tt.asarray(x), tt.asarray(y))
    assert actual
    assert actual.keys() == expected.keys()
    for method, result in actual.items():
        assert isinstance(result, tt.Tensor), f"{method} left the server"
        if (name, method) == ("LinearDiscriminantAnalysis", "transform") and session.device().name != "cpu":
            # Unlike PCA it keeps the signs that LAPACK happens to give singular vectors.
            result = result * tt.sign(result[0] * expected[method][0])
        assert_same(result, expected[method], 1e4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in sorted({*TAGGED, "RidgeClassifier"})),
        ("PCA", {"n_components": 3, "svd_solver": "full", "whiten": True}),
        ("PCA", {"n_components": 3, "svd_solver": "randomized", "power_iteration_normalizer": "QR"}),
        ("GaussianMixture", {"n_components": 2, "init_params": "random_from_data"}),
        ("CalibratedClassifierCV", {"estimator": "LinearDiscriminantAnalysis", "method": "temperature", "cv": 2}),
        ("GridSearchCV", {"estimator": "Ridge", "param_grid": {"alpha": [0.1, 100]}, "cv": 2}),
        ("RandomizedSearchCV", {"estimator": "Ridge", "param_distributions": {"alpha": [0.1, 100]}, "n_iter": 2}),
        ("Pipeline", {}),
        ("FeatureUnion", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else value.get("svd_solver", ""),
)
@pytest.mark.sweep
def test_estimator_agrees_with_numpy(check, name, settings):
    check(agrees_with_numpy, name, settings)


def bytes_received_for_pca(session, solver):
    import sklearn

    host = floats(50_000, 40) * np.arange(1, 41)
    x = tt.asarray(host)
    before = session.stats().bytes_received
    with sklearn.config_context(array_api_dispatch=True):
        pca = make("PCA", n_components=2, svd_solver=solver)
        projected = pca.fit_transform(x)
        session.sync()
        received = session.stats().bytes_received - before
        assert_same(projected, sklearn.clone(pca).fit_transform(host), 1e3)
    assert session.stats().bytes_received - before > projected.nbytes, "downloads must count"
    return received, host.nbytes


@pytest.mark.parametrize("solver", ["covariance_eigh", "full"])
def test_pca_leaves_the_matrix_on_the_server(check, solver):
    received, size = check(bytes_received_for_pca, solver)
    assert received < size / 1000


def scipy_agrees_with_numpy(session, name, count, keywords):
    import scipy

    module, function = name.rsplit(".", 1)
    function = getattr(__import__(f"{scipy.__name__}.{module}", fromlist=[function]), function)
    arrays = [floats(4, 16, low=0.1, seed=seed) for seed in range(count)]
    actual, expected = function(*map(tt.asarray, arrays), **keywords), function(*arrays, **keywords)
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        assert isinstance(ours, tt.Tensor) or name in DOWNLOADING, "it left the server"
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("name", "count", "keywords"),
    [
        ("cluster.vq.whiten", 1, {}),
        ("fft.rfft", 1, {}),
        ("fft.ifftn", 1, {"norm": "ortho"}),
        ("integrate.cumulative_simpson", 1, {}),
        ("integrate.trapezoid", 1, {}),
        ("signal.fftconvolve", 2, {}),
        ("special.gammaln", 1, {}),
        ("special.logsumexp", 1, {"axis": 1}),
        ("special.softmax", 1, {"axis": 0}),
        ("stats.entropy", 2, {}),
        ("stats.pearsonr", 2, {"axis": 1}),
        ("stats.skew", 1, {}),
        ("stats.ttest_ind", 2, {"axis": 1}),
        ("stats.zscore", 1, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_scipy_agrees_with_numpy(check, name, count, keywords):
    check(scipy_agrees_with_numpy, name, count, keywords)


def test_pca_example(server, tmp_path):
    script, picture = Path(__file__).parents[1] / "examples" / "scikit_learn_pca.py", tmp_path / "pca.png"
    environment = clean_environment(TELETENSOR_ADDRESS=server.address)
    run = subprocess.run(
        [sys.executable, script, picture, "--rows=20000"], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stderr
    size, received = (int(line.split()[-2].replace(",", "")) for line in run.stdout.splitlines()[:2])
    assert size == 20_000 * 64 * 8
    assert received < size / 1000
    assert picture.read_bytes().startswith(b"\x89PNG")


def failure_inside_scipy(session):
    import scipy.integrate

    spoiled, line = scipy.integrate.trapezoid(tt.broadcast_to(tt.ones(1), (2**34,))), sys._getframe().f_lineno
    with pytest.raises(MemoryError) as caught:
        spoiled.item()
    return str(caught.value), line


def test_an_error_names_the_users_line_and_then_the_librarys(check):
    message, line = check(failure_inside_scipy)
    assert re.search(rf"\(issued at {re.escape(__file__)}, line {line}, through \S+scipy\S+, line \d+\)$", message)
