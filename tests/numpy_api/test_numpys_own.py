"""The numeric tests that ship inside NumPy pass with our functions in place of its own, or fail for a known reason."""

import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.support.servers import clean_environment

LIB = """
    arraypad arraysetops function_base histograms index_tricks nanfunctions packbits polynomial regression shape_base
    stride_tricks twodim_base type_check ufunclike utils
"""
MODULES = [
    *(f"numpy.lib.tests.test_{name}" for name in LIB.split()),
    *(f"numpy._core.tests.test_{name}" for name in ("function_base", "numeric", "shape_base")),
    "numpy.fft.tests",
    "numpy.linalg.tests",
]
TOO_LARGE = "greater_max_int32 or very_large"

REASONS = {
    "expects NumPy's wording of an error": (
        r": Failed: another wording|PutAlongAxis::test_invalid:|Cross::test_zero_dimension"
    ),
    "expects a warning": (
        r": Failed: no such warning|(Median|Percentile|MeanVarStd)::test_(empty|ddof_too_big):|test_tol_warnings"
        r"|Median::test_allnans\[[efd]-|NonarrayArgs::test_(mean|std|var):"
    ),
    "asks about host memory or Python types": (
        r"test_memory_layout_persistence|test_array_order_preserve|test_block_memory_order|test_reshape_copy_arg"
        r"|test_writeable|test_dtype_reference_leaks|Diff::test_n:|test_list_to_list|Squeeze::test_basic:"
        r"|Test(Real|Imag)::test_(real|cmplx):"
    ),
    "orders complex numbers": r"InvalidType: (min|max|argmin|argmax|median|clip): expected .* not complex",
    "names a dtype that tensors lack": r"InvalidType: .* is not one of the dtypes",
    "expects a refusal where we have an answer": (
        r"test_isin_errors|test_isin_mixed_dtype\[table|test_unsupported_commontype|test_clip_min_max_args"
    ),
    "expects another class of error": r"Cov::test_[fa]weights:|TakeAlongAxis::test_invalid:",
    "makes a call that NumPy has deprecated": r"test_qr_mode_full_future_warning|test_s_contains_none",
    "counts rounding noise towards a rank": r"Lstsq::test_rcond:",
    "expects a histogram's range or a tolerance to widen float32": r"Histogram::test_precision:|test_nep50_isclose",
}
"""Patterns for `test: message`. The first that matches explains a failure."""


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_each_failure_has_a_known_reason(server, tmp_path, capsys):
    report = tmp_path / "outcomes.json"
    environment = clean_environment(
        TELETENSOR_ADDRESS=server.address, NUMPY_SUITE_REPORT=str(report), PYTHONPATH=str(Path(__file__).parents[2])
    )
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "--disable-warnings", "--noconftest", "-c", "/dev/null"]
    command += ["-p", "no:cacheprovider", "-p", "tests.support.numpy_suite", "-m", "not slow"]
    command += ["-k", f"not ({TOO_LARGE})", "--pyargs", *MODULES]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), run.stdout[-4000:] + run.stderr

    outcomes = json.loads(report.read_text())
    failures = [f"{test}: {message}" for test, message in outcomes.items() if message]
    explained = {line: next((why for why in REASONS if re.search(REASONS[why], line)), None) for line in failures}
    counts = Counter(explained.values())
    with capsys.disabled():
        print(f"\nNumPy {np.__version__}: {len(outcomes):,} tests reached us, {len(outcomes) - len(failures):,} passed")
        for why, count in counts.most_common():
            print(f"{count:6,} {why or 'UNEXPLAINED'}")

    assert len(outcomes) > 2000
    assert [line for line, why in explained.items() if why is None] == []
    if np.__version__.startswith("2.4."):
        assert [why for why in REASONS if not counts[why]] == []
