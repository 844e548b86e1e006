"""Raters' constant offsets in designs where each rater sees only some of the targets."""

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import fdtrc

MAX_COVERAGE = 0.9
"""With at least this fraction of the cells answered, the design is complete but for a few gaps."""
OFFSET_LEVEL = 0.01
"""The F test of the offsets must reach this p, or plain means are kept."""


def estimate_rater_offsets(
    targets: np.ndarray, raters: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the offset of each answer's rater, or zeros if the design needs no adjustment.

    The three arrays have an entry for each answer. The model is value = target + rater + error,
    with fixed targets and random raters. The variances come from Henderson's method III, and the
    offsets are best linear unbiased predictions.
    """
    no_offsets = np.zeros(len(values))
    if not len(values):
        return no_offsets
    _, targets = np.unique(targets, return_inverse=True)
    _, raters = np.unique(raters, return_inverse=True)
    design = csr_array((np.ones(len(values)), (targets, raters)))
    target_count, rater_count = design.shape
    if len(values) >= MAX_COVERAGE * target_count * rater_count:
        return no_offsets
    edges = np.ones(len(values)), (targets, target_count + raters)
    graph = coo_array(edges, shape=(target_count + rater_count,) * 2)
    rater_df = rater_count - connected_components(graph, directed=False)[0]
    error_df = len(values) - target_count - rater_df
    if rater_df < 1 or error_df < 1:
        return no_offsets

    target_sizes = np.bincount(targets)
    rater_sizes = np.bincount(raters)
    deviations = values - (np.bincount(targets, values) / target_sizes)[targets]
    rater_totals = np.bincount(raters, deviations)

    def solve_offsets(penalty: float) -> np.ndarray:
        def multiply(offsets: np.ndarray) -> np.ndarray:
            return (rater_sizes + penalty) * offsets - design.T @ (design @ offsets / target_sizes)

        operator = LinearOperator((rater_count, rater_count), multiply, dtype=float)
        preconditioner = diags_array(1 / (rater_sizes + penalty))
        return cg(operator, rater_totals, rtol=1e-10, M=preconditioner)[0]

    rater_squares = solve_offsets(1e-9) @ rater_totals
    error_variance = max((deviations @ deviations - rater_squares) / error_df, 1e-12)
    if fdtrc(rater_df, error_df, max(rater_squares, 0) / rater_df / error_variance) > OFFSET_LEVEL:
        return no_offsets
    rater_variance = (rater_squares - rater_df * error_variance) / (len(values) - target_count)
    return solve_offsets(max(error_variance / rater_variance, 1e-9))[raters]
