"""Groups of concepts with similar vectors, for tests that count each group as one case."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

MIN_GROUP_COUNT = 2


def group_near_synonyms(kernel: np.ndarray) -> np.ndarray:
    """Return a group label for each concept of a Gram matrix, by Ward's clustering.

    The group count, from a third to a half of the concepts, maximizes the silhouette. The ratings
    are not used, so the groups are fixed under the null distribution of a test of the ratings.
    """
    squared_norms = np.diag(kernel)
    distances = np.sqrt((squared_norms[:, None] + squared_norms - 2 * kernel).clip(min=0))
    np.fill_diagonal(distances, 0)
    min_count = max(len(kernel) // 3, MIN_GROUP_COUNT)
    max_count = (len(kernel) + 1) // 2
    tree = linkage(squareform(distances, checks=False), method="ward")
    candidates = cut_tree(tree, n_clusters=list(range(min_count, max_count + 1))).T
    return max(
        candidates, key=lambda groups: silhouette_score(distances, groups, metric="precomputed")
    )
