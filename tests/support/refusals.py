"""The arguments that we refuse though a row's reference takes them: the rows, the words of the error, and the reason.

A refusal that is not listed fails its test, and so does a listing that no longer applies.
"""

from typing import NamedTuple


class Refusal(NamedTuple):
    cases: str
    words: str
    reason: str


OF_EMPTY_AND_0D = [
    Refusal("accuracy", "must hold the classes", "with no classes, no label is valid"),
    Refusal("add_row", "must be a matrix", "a 0-d tensor has no rows, which only the reference overlooks"),
    Refusal("argsort", "of rank 0", "NumPy makes a vector of a 0-d array here, though its `sort` refuses one"),
    Refusal("batch_norm batch_norm2d", "at least . values", "NaN would ruin the running statistics for good"),
    Refusal("conv2d", "weight must have shape", "without input channels, PyTorch's result loses its output channels"),
    Refusal("copy_data", "are out of range for", "a copy must fit, where the reference's slices are clipped"),
    Refusal("cross_entropy", "must hold the classes", "there is no distribution over no classes"),
    Refusal("cross_entropy_fwd softmax_cross_entropy_bwd", "must hold the classes", "as for `cross_entropy`"),
    Refusal("cross_entropy_fwd softmax_cross_entropy_bwd", "p must have shape", "a 0-d tensor has no axis of classes"),
    Refusal("diff", "of rank 0", "with n=0 NumPy returns before it looks at the axis"),
    Refusal("drop_path", "needs an axis of examples", "it drops examples, and a 0-d tensor has none"),
    Refusal("dynamic_slice", "out of range", "even an empty window must start inside the axis"),
    Refusal("histogram", "a vector that is not empty", "no edges would bound -1 bins"),
    Refusal("scaled_dot_product_attention", "must divide", "no heads of keys can serve the queries' heads"),
    Refusal("scaled_dot_product_attention", "do not broadcast", "PyTorch checks no shapes once an operand is empty"),
    Refusal("top_k", "k must be from", "an empty axis has no k elements, as PyTorch also says"),
]

OF_EXTREMES = [
    Refusal("accuracy", "is out of range", "a label that is no class is a mistake, and not a miss"),
    Refusal(
        "cholesky eigh eigvalsh inv qr qr_complete spd_det spd_inv",
        "an infinity or NaN",
        "LAPACK may hang or crash on them",
    ),
    Refusal("spd_det spd_inv", "not positive definite", "the reference is the function for any matrix"),
]
