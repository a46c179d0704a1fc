"""Projections on an orthonormal basis."""

from ddecon.arrays import Floats


def project_out(vectors: Floats, basis: Floats) -> Floats:
    """Columns less their parts in the span of an orthonormal basis."""
    return vectors - basis @ (basis.T @ vectors)
