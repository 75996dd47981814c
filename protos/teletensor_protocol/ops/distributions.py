"""Draws from NumPy's distributions, each of which depends only on a seed and a position in that seed's stream."""

from typing import NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Choice, DataType, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Shape, Spec, broadcasts_to


class Distribution(NamedTuple):
    parameters: int
    dtype: DType = dtypes.FLOAT64
    vector: int | None = None
    """The parameter whose last axis belongs to one draw, if there is one. Then so does the result's."""


def _all(names: str, parameters: int, dtype: DType = dtypes.FLOAT64) -> dict[str, Distribution]:
    return dict.fromkeys(names.split(), Distribution(parameters, dtype))


DISTRIBUTIONS = {
    **_all("random standard_cauchy standard_exponential standard_normal", 0),
    **_all("chisquare exponential pareto power rayleigh standard_gamma standard_t weibull", 1),
    **_all("beta f gamma gumbel laplace logistic lognormal noncentral_chisquare vonmises wald", 2),
    **_all("noncentral_f triangular", 3),
    **_all("permutation", 0, dtypes.INT64),
    **_all("geometric logseries poisson zipf", 1, dtypes.INT64),
    **_all("binomial integers negative_binomial", 2, dtypes.INT64),
    **_all("hypergeometric", 3, dtypes.INT64),
    "dirichlet": Distribution(1, vector=0),
    "multinomial": Distribution(2, dtypes.INT64, vector=1),
    "multivariate_hypergeometric": Distribution(2, dtypes.INT64, vector=0),
    # Their parameters are the size of the population, and its weights or None.
    **_all("choice choice_without_replacement", 2, dtypes.INT64),
}
"""The methods of NumPy's `Generator`, but `integers` includes its upper bound."""


def _draw(seed: Spec, position: Spec, *parameters: Spec | None, distribution: str, shape: Shape, dtype: DType) -> Plan:
    count, _, vector = DISTRIBUTIONS[distribution]
    for key in (seed, position):
        if key.shape or key.kind not in "iu":
            raise InvalidArgument(f"a seed and a position are one integer each, not {key}")
    if (
        len(parameters) != count
        or (vector is not None and not shape)
        or (distribution == "permutation" and len(shape) != 1)
    ):
        raise InvalidArgument(f"{distribution} takes {count} parameters, and cannot give shape {shape} from these")
    for number, spec in enumerate(parameters):
        if spec is None:
            continue
        require_kind(spec.dtype, "biuf", "parameters")
        own = shape if vector in (None, number) else shape[:-1]
        if not distribution.startswith("choice") and not broadcasts_to(spec.shape, own):
            raise InvalidArgument(f"parameters of shape {spec.shape} do not broadcast to {own}")
    casts = [Pass.AS_NUMBER if spec and not spec.shape else None for spec in (seed, position, *parameters)]
    return Plan.new(shape, require_kind(dtype, "biuf", "elements"), casts)


DRAW = Op(
    "_draw", _draw, "seed position *parameters?", distribution=Choice(*DISTRIBUTIONS), shape=Ints(), dtype=DataType()
)
