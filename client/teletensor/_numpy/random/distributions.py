"""The distributions of a generator. Parameters may be tensors, and without `size` give the result its shape."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply, is_number
from teletensor._core.handle import Device
from teletensor._core.session import resolve_device
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import deliver, device_of, tensor, tensors
from teletensor._ops import decompositions
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.checks import CHECKED
from teletensor_protocol.ops.distributions import DISTRIBUTIONS, DRAW
from teletensor_protocol.spec import Shape

Size: TypeAlias = int | Sequence[int] | None

_judge = np.random.default_rng(0)


def shape_of(size: Size, *parameters: Any) -> Shape:
    if size is None:
        return xp.broadcast_shapes(*(x.shape if isinstance(x, Tensor) else np.shape(x) for x in parameters))
    return tuple(DRAW.attributes["shape"].canonical("size", size))


def _valid(x: Any, holds: Any, message: str) -> Any:
    """`x`, whose use raises unless the condition holds everywhere."""
    if isinstance(holds, Tensor):
        return x + apply(CHECKED, xp.zeros((), dtypes.BOOL, device=holds.device), holds, message=message)
    if not holds:
        raise InvalidArgument(message)
    return x


def _operands(*parameters: Operand) -> list[Any]:
    return [x if is_number(x) else tensor(x, beside=parameters) for x in parameters]


class Distributions(ABC):
    @abstractmethod
    def _next_key(self, device: Device) -> tuple[int | Tensor, int | Tensor]:
        """A seed, and a position in its stream that has not been used."""

    def _draw(self, distribution: str, shape: Shape, *parameters: Any, dtype: Any = None, beside: Any = None) -> Tensor:
        device = resolve_device(device_of(*parameters, beside))
        dtype = DISTRIBUTIONS[distribution].dtype if dtype is None else dtype
        key = self._next_key(device)
        return apply(DRAW, *key, *parameters, distribution=distribution, shape=shape, dtype=dtype, device=device)

    def _each(self, distribution: str, size: Size, *parameters: Operand, dtype: Any = None) -> Tensor:
        if all(map(is_number, parameters)):
            try:  # So that bad numbers raise on the calling line.
                getattr(_judge, distribution)(*parameters, size=0)
            except ValueError as error:
                raise InvalidArgument(f"{distribution}: {error}") from None
        return self._draw(distribution, shape_of(size, *parameters), *parameters, dtype=dtype)

    def _standard(
        self, distribution: str, size: Size, dtype: DTypeLike, out: Tensor | None, *parameters: Any
    ) -> Tensor:
        if (wanted := dtypes.canonical(dtype)) not in (dtypes.FLOAT32, dtypes.FLOAT64):
            raise InvalidType(f"{distribution} draws float32 or float64, not {wanted}")
        if out is None:
            return self._each(distribution, size, *parameters, dtype=wanted)
        if out.dtype != wanted:
            raise InvalidType(f"out is {out.dtype}, but dtype is {wanted}")
        shape = out.shape if size is None else shape_of(size)
        return deliver(self._draw(distribution, shape, *parameters, dtype=wanted, beside=out), out)

    def _scaled(self, distribution: str, size: Size, start: Any, scale: Any) -> Tensor:
        """Composed, so that gradients reach the parameters."""
        shape = shape_of(size, start, scale)
        if xp.broadcast_shapes(shape, shape_of(None, start, scale)) != shape:
            raise InvalidArgument(f"parameters of shape {shape_of(None, start, scale)} do not broadcast to {shape}")
        return xp.add(start, scale * self._draw(distribution, shape, beside=[start, scale]))

    def random(self, size: Size = None, dtype: DTypeLike = np.float64, out: Tensor | None = None) -> Tensor:
        """Floats spread evenly from 0 up to, but never at, 1."""
        return self._standard("random", size, dtype, out)

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64, out: Tensor | None = None) -> Tensor:
        """Normal, with mean 0 and standard deviation 1."""
        return self._standard("standard_normal", size, dtype, out)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = np.float64, method: str = "zig", out: Tensor | None = None
    ) -> Tensor:
        """Exponential, with mean 1. Either `method` gives that distribution, and the same numbers."""
        if method not in ("zig", "inv"):
            raise InvalidArgument(f"method is 'zig' or 'inv', not {quote(method)}")
        return self._standard("standard_exponential", size, dtype, out)

    def standard_gamma(
        self, shape: Operand, size: Size = None, dtype: DTypeLike = np.float64, out: Tensor | None = None
    ) -> Tensor:
        """Gamma, with scale 1."""
        return self._standard("standard_gamma", size, dtype, out, shape)

    def uniform(self, low: Operand = 0.0, high: Operand = 1.0, size: Size = None) -> Tensor:
        """Floats spread evenly from `low` to `high`."""
        start, end = (1.0 * x for x in _operands(low, high))
        width = _valid(
            end - start, (end >= start) & (end - start < math.inf), "high - low must be finite, and 0 or more"
        )
        return self._scaled("random", size, start, width)

    def normal(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Normal, with mean `loc` and standard deviation `scale`."""
        mean, spread = _operands(loc, scale)
        return self._scaled(
            "standard_normal", size, mean, _valid(spread, (spread >= 0) | (spread != spread), "scale < 0")
        )

    def integers(
        self,
        low: Operand,
        high: Operand | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Integers from `low` up to `high`, which counts only with `endpoint`; without `high`, from 0 up to `low`."""
        if (wanted := dtypes.canonical(dtype)).kind not in "biu":
            raise InvalidType(f"integers draws integers or bools, not {wanted}")
        bounds = (0, low) if high is None else (low, high)
        least, end = (int(x) if isinstance(x, int | float | np.number) else tensor(x, beside=bounds) for x in bounds)
        most = end if endpoint else end - 1
        if type(least) is type(most) is int:
            try:
                _judge.integers(least, most, dtype=wanted, endpoint=True)
            except ValueError as error:
                raise InvalidArgument(f"integers: {error}") from None
        elif not endpoint:  # An unsigned bound of 0 has just wrapped around.
            most = _valid(most, xp.greater(end, least), "low >= high")
        return self._draw("integers", shape_of(size, least, most), least, most, dtype=wanted)

    def standard_cauchy(self, size: Size = None) -> Tensor:
        """Cauchy, with median 0 and scale 1."""
        return self._each("standard_cauchy", size)

    def beta(self, a: Operand, b: Operand, size: Size = None) -> Tensor:
        """Beta, between 0 and 1."""
        return self._each("beta", size, a, b)

    def binomial(self, n: Operand, p: Operand, size: Size = None) -> Tensor:
        """The successes in `n` trials that each succeed with probability `p`."""
        return self._each("binomial", size, n, p)

    def chisquare(self, df: Operand, size: Size = None) -> Tensor:
        """Chi-squared, with `df` degrees of freedom."""
        return self._each("chisquare", size, df)

    def exponential(self, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Exponential, with mean `scale`."""
        return self._each("exponential", size, scale)

    def f(self, dfnum: Operand, dfden: Operand, size: Size = None) -> Tensor:
        """Fisher's F."""
        return self._each("f", size, dfnum, dfden)

    def gamma(self, shape: Operand, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Gamma."""
        return self._each("gamma", size, shape, scale)

    def geometric(self, p: Operand, size: Size = None) -> Tensor:
        """The trials up to and with the first success."""
        return self._each("geometric", size, p)

    def gumbel(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Gumbel's distribution of maxima."""
        return self._each("gumbel", size, loc, scale)

    def hypergeometric(self, ngood: Operand, nbad: Operand, nsample: Operand, size: Size = None) -> Tensor:
        """The good items in a sample without replacement."""
        return self._each("hypergeometric", size, ngood, nbad, nsample)

    def laplace(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Laplace's double exponential."""
        return self._each("laplace", size, loc, scale)

    def logistic(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Logistic."""
        return self._each("logistic", size, loc, scale)

    def lognormal(self, mean: Operand = 0.0, sigma: Operand = 1.0, size: Size = None) -> Tensor:
        """The exponential of a normal number."""
        return self._each("lognormal", size, mean, sigma)

    def logseries(self, p: Operand, size: Size = None) -> Tensor:
        """The logarithmic series."""
        return self._each("logseries", size, p)

    def negative_binomial(self, n: Operand, p: Operand, size: Size = None) -> Tensor:
        """The failures before the `n`-th success."""
        return self._each("negative_binomial", size, n, p)

    def noncentral_chisquare(self, df: Operand, nonc: Operand, size: Size = None) -> Tensor:
        """Noncentral chi-squared."""
        return self._each("noncentral_chisquare", size, df, nonc)

    def noncentral_f(self, dfnum: Operand, dfden: Operand, nonc: Operand, size: Size = None) -> Tensor:
        """Noncentral F."""
        return self._each("noncentral_f", size, dfnum, dfden, nonc)

    def pareto(self, a: Operand, size: Size = None) -> Tensor:
        """Pareto of the second kind, which starts at 0."""
        return self._each("pareto", size, a)

    def poisson(self, lam: Operand = 1.0, size: Size = None) -> Tensor:
        """Poisson, with mean `lam`."""
        return self._each("poisson", size, lam)

    def power(self, a: Operand, size: Size = None) -> Tensor:
        """Between 0 and 1, with density `a * x ** (a - 1)`."""
        return self._each("power", size, a)

    def rayleigh(self, scale: Operand = 1.0, size: Size = None) -> Tensor:
        """Rayleigh, with mode `scale`."""
        return self._each("rayleigh", size, scale)

    def standard_t(self, df: Operand, size: Size = None) -> Tensor:
        """Student's t."""
        return self._each("standard_t", size, df)

    def triangular(self, left: Operand, mode: Operand, right: Operand, size: Size = None) -> Tensor:
        """Triangular."""
        return self._each("triangular", size, left, mode, right)

    def vonmises(self, mu: Operand, kappa: Operand, size: Size = None) -> Tensor:
        """Angles from -π to π, gathered about `mu`."""
        return self._each("vonmises", size, mu, kappa)

    def wald(self, mean: Operand, scale: Operand, size: Size = None) -> Tensor:
        """Inverse Gaussian."""
        return self._each("wald", size, mean, scale)

    def weibull(self, a: Operand, size: Size = None) -> Tensor:
        """Weibull, with scale 1."""
        return self._each("weibull", size, a)

    def zipf(self, a: Operand, size: Size = None) -> Tensor:
        """Integers from 1, with probabilities that fall as `k ** -a`."""
        return self._each("zipf", size, a)

    def dirichlet(self, alpha: Operand, size: Size = None) -> Tensor:
        """Shares that add up to 1, along a last axis."""
        weights = tensor(alpha)
        return self._draw("dirichlet", (*shape_of(size), *_last(weights)), weights)

    def multinomial(self, n: Operand, pvals: Operand, size: Size = None) -> Tensor:
        """How often each outcome comes in `n` trials, along a last axis."""
        trials, chances = tensors(n, pvals)
        batch = xp.broadcast_shapes(trials.shape, chances.shape[:-1]) if size is None else shape_of(size)
        return self._draw("multinomial", (*batch, *_last(chances)), trials, chances)

    def multivariate_hypergeometric(
        self, colors: Operand, nsample: int, size: Size = None, method: str = "marginals"
    ) -> Tensor:
        """The items of each colour in a sample without replacement. Either `method` gives the same numbers."""
        if method not in ("count", "marginals"):
            raise InvalidArgument(f"method is 'count' or 'marginals', not {quote(method)}")
        counts = tensor(colors)
        return self._draw("multivariate_hypergeometric", (*shape_of(size), *_last(counts)), counts, nsample)

    def multivariate_normal(
        self,
        mean: Operand,
        cov: Operand,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Tensor:
        """Normal vectors with the covariance `cov`. It waits, to factor and check that."""
        if check_valid not in ("warn", "raise", "ignore") or method not in ("svd", "eigh", "cholesky"):
            raise InvalidArgument("check_valid is 'warn', 'raise' or 'ignore', and method 'svd', 'eigh' or 'cholesky'")
        centre, spread = (xp.astype(x, dtypes.FLOAT64) for x in tensors(mean, cov))
        if centre.ndim != 1 or spread.shape != centre.shape * 2:
            raise InvalidArgument(f"a mean of shape {centre.shape} does not go with a covariance of {spread.shape}")
        if method == "cholesky":
            factor = decompositions.cholesky(spread)
        else:
            values, vectors = decompositions.eigh(spread)
            factor = vectors * xp.sqrt(xp.abs(values))
            if check_valid != "ignore" and not xp.allclose(factor @ factor.T, spread, tol, tol):
                complaint = "the covariance is not symmetric and positive-semidefinite"
                if check_valid == "raise":
                    raise InvalidArgument(complaint)
                warnings.warn(complaint, RuntimeWarning, stacklevel=2)
        return centre + self._draw("standard_normal", (*shape_of(size), *centre.shape), beside=centre) @ factor.T


def _last(x: Tensor) -> Shape:
    if not x.shape:
        raise InvalidArgument("expected a number for each outcome, not just one")
    return x.shape[-1:]
