"""Random numbers, drawn on the server: from the session's own stream, or from that of a `default_rng`."""

from numpy.random import SeedSequence

from teletensor._numpy.random.generators import Generator, RandomState, default_rng
from teletensor._numpy.random.legacy import normal, permutation, seed, uniform
from teletensor._numpy.random.legacy import stream as _stream
from teletensor._ops.random import bernoulli, get_state, integers, set_state

beta = _stream.beta
binomial = _stream.binomial
bytes = _stream.bytes
chisquare = _stream.chisquare
choice = _stream.choice
dirichlet = _stream.dirichlet
exponential = _stream.exponential
f = _stream.f
gamma = _stream.gamma
geometric = _stream.geometric
gumbel = _stream.gumbel
hypergeometric = _stream.hypergeometric
laplace = _stream.laplace
logistic = _stream.logistic
lognormal = _stream.lognormal
logseries = _stream.logseries
multinomial = _stream.multinomial
multivariate_normal = _stream.multivariate_normal
negative_binomial = _stream.negative_binomial
noncentral_chisquare = _stream.noncentral_chisquare
noncentral_f = _stream.noncentral_f
pareto = _stream.pareto
poisson = _stream.poisson
power = _stream.power
rand = _stream.rand
randint = _stream.randint
randn = _stream.randn
random = _stream.random
random_sample = _stream.random_sample
rayleigh = _stream.rayleigh
shuffle = _stream.shuffle
standard_cauchy = _stream.standard_cauchy
standard_exponential = _stream.standard_exponential
standard_gamma = _stream.standard_gamma
standard_normal = _stream.standard_normal
standard_t = _stream.standard_t
triangular = _stream.triangular
vonmises = _stream.vonmises
wald = _stream.wald
weibull = _stream.weibull
zipf = _stream.zipf

__all__ = [
    "Generator", "RandomState", "SeedSequence", "bernoulli", "beta", "binomial", "bytes", "chisquare", "choice",
    "default_rng", "dirichlet", "exponential", "f", "gamma", "geometric", "get_state", "gumbel", "hypergeometric",
    "integers", "laplace", "logistic", "lognormal", "logseries", "multinomial", "multivariate_normal",
    "negative_binomial", "noncentral_chisquare", "noncentral_f", "normal", "pareto", "permutation", "poisson", "power",
    "rand", "randint", "randn", "random", "random_sample", "rayleigh", "seed", "set_state", "shuffle",
    "standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t", "triangular",
    "uniform", "vonmises", "wald", "weibull", "zipf",
]  # fmt: skip
