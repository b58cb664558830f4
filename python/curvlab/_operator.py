"""The one class of every matrix."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack

import numpy as np

from . import _native
from ._arrays import Array, Like, doubles
from ._record import Record

Vectors = TypeVar("Vectors")

Matrix: TypeAlias = Any
"""An `Operator`, a symmetric tensor or array, or anything else with `shape` and `@`, such as SciPy's operators."""


class KroneckerOptions(TypedDict, total=False):
    """How KFAC and EKFAC make their factors."""

    sharing: Literal["expand", "reduce"]
    """A shared weight's positions count as samples ("expand", the default), or are pooled in each row first."""
    most_exact_outputs: int
    """Past this many outputs for each row (128), the GGN's factors come from one Monte Carlo draw."""
    widest_factor: int
    """Past this side (8,192), a factor keeps only its diagonal."""
    seed: int
    """The seed of that draw (0)."""


class KroneckerFactors(Record):
    """A layer's block B ⊗ A, which acts on its matrix [W | b] as V ↦ B V A. A diagonal factor is a vector."""

    input: Array
    """A, the mean of a aᵀ. A bias adds a last entry of 1 to a."""
    output: Array
    """B, the sum of (∂f/∂z)ᵀ Λ (∂f/∂z)."""
    is_mixed: bool
    """Whether the weight is used in several ways, as an embedding that is also the head is."""


class Eigenpairs(Record):
    """A few eigenpairs, each with its residual."""

    values: Array
    """The most extreme first."""
    vectors: Array
    """Orthonormal, one in each column."""
    residuals: Array
    """‖A v − λ v‖ for each pair. An eigenvalue lies within that distance of λ."""
    converged: bool
    products: int

    def low_rank(self) -> "Operator":
        """The operator Σ λ v vᵀ."""
        native = _native.Operator.from_eigenpairs(doubles("values", self.values), doubles("vectors", self.vectors))
        return Operator._of(native, Like.of(self.vectors), "low rank")


class Operator:
    """A symmetric matrix, known by its products: `A @ v`, or `A @ V` with a vector in each column.

    Operators add, subtract and scale, and SciPy's `eigsh` and `cg` take them as they are. Keep one for many products,
    since they share a forward pass.
    """

    # So that `array @ operator` comes here.
    __array_ufunc__ = None
    _point: Any = None

    def __init__(self, matrix: Matrix) -> None:
        """Takes a dense symmetric matrix, or anything with `shape` and `@`. The latter is trusted to be symmetric."""
        if not isinstance(matrix, Operator):
            matrix = _adopt(matrix)
        self._native: Any = matrix._native
        self._like: Like = matrix._like
        self._name: str = matrix._name

    @classmethod
    def _of(cls, native: Any, like: Like, name: str) -> Self:
        operator = cls.__new__(cls)
        operator._native, operator._like, operator._name = native, like, name
        return operator

    def _derived(self, native: Any, name: str) -> "Operator":
        return Operator._of(native, self._like, name.replace("{}", self._name))

    @classmethod
    def from_fn(cls, dim: int, product: Callable[[Array], Array], *, like: Array = None) -> Self:
        """The operator whose products `product` gives. It gets NumPy's doubles, or the kind of array in `like`."""
        kind = Like.of(like)
        native = _native.Operator.from_fn(dim, lambda v: doubles("the operator's product", product(kind(v)), 1))
        return cls._of(native, kind, "function")

    @classmethod
    def from_diagonal(cls, entries: Array) -> Self:
        """The diagonal matrix with these entries."""
        return cls._of(_native.Operator.from_diagonal(doubles("entries", entries, 1)), Like.of(entries), "diagonal")

    @property
    def dim(self) -> int:
        """The number of rows."""
        return self._native.dim()

    @property
    def shape(self) -> tuple[int, int]:
        """`(dim, dim)`."""
        return self.dim, self.dim

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the products, as the NumPy type that SciPy asks for."""
        return np.dtype(np.float64 if self._like.name == "float64" else np.float32)

    def apply(self, v: Vectors) -> Vectors:
        """The product with a vector, or with each column of a matrix, in the same kind of array."""
        given = doubles("vector", v, 1, 2)
        if len(given) != self.dim:
            raise ValueError(f"vector: expected the length {self.dim}, found the shape {list(given.shape)}")
        return Like.of(v)(self._native.apply(given) if given.ndim == 1 else self._native.apply_rows(given.T).T)

    __matmul__ = matvec = rmatvec = matmat = rmatmat = apply

    def apply_rows(self, vectors: Vectors) -> Vectors:
        """`vectors @ A`: the product with a vector, or with each row of a matrix."""
        return Like.of(vectors)(self.apply(doubles("vectors", vectors, 1, 2).T).T)

    __rmatmul__ = apply_rows

    def diagonal(self) -> Array:
        """The exact diagonal. That of a large convolution's Hessian is dear: see `hutchinson_hessian_diag`."""
        return self._like(self._native.diagonal())

    def to_dense(self) -> Array:
        """The whole matrix. Past 8 GiB of doubles it is a `MemoryError`, before anything is allocated."""
        return self._like(self._native.to_dense())

    def eigenpairs(self, count: int, *, seed: int = 0) -> Eigenpairs:
        """The greatest eigenpairs, through the Gram matrix over rows where that is cheaper than `lanczos`."""
        return Eigenpairs._build(_native.eigenpairs(self._native, count, seed), self._like)

    def shifted(self, shift: float) -> "Operator":
        """A + shift · I."""
        return self._derived(self._native.shifted(shift), f"({{}} + {shift:g} I)")

    def __add__(self, other: Matrix) -> "Operator":
        other = Operator(other)
        return Operator._of(self._native.sum(other._native), self._like, f"({self._name} + {other._name})")

    def __sub__(self, other: Matrix) -> "Operator":
        other = Operator(other)
        return Operator._of(self._native.difference(other._native), self._like, f"({self._name} − {other._name})")

    def __mul__(self, scale: float) -> "Operator":
        if not isinstance(scale, Real) and getattr(scale, "ndim", None) != 0:
            raise TypeError("`*` scales an operator by a number; its product with a vector is `@`")
        return self._derived(self._native.scaled(float(scale)), f"{scale:g} {{}}")

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Operator":
        return self * (1 / divisor)

    def __neg__(self) -> "Operator":
        return self * -1

    def block_diagonal(self) -> "Operator":
        """Each layer's exact block of one of a point's matrices, and zeros between layers."""
        return self._derived(self._native.block_diagonal(), "blocks of {}")

    def kfac(self, **options: Unpack[KroneckerOptions]) -> "Operator":
        """A Kronecker product for each layer's block of the GGN or of a Fisher matrix."""
        return self._derived(self._native.kfac(options), "KFAC of {}")

    def ekfac(self, **options: Unpack[KroneckerOptions]) -> "Operator":
        """KFAC's eigenvectors, with the matrix's own diagonal in that basis."""
        return self._derived(self._native.ekfac(options), "EKFAC of {}")

    def inverse(self, damping: float) -> "Operator":
        """(A + damping · I)⁻¹ of KFAC, EKFAC or blocks. For any other matrix, see `conjugate_gradient` and `minres`."""
        return self._derived(self._native.inverse(damping), "inverse of {}")

    def factors(self) -> dict[str, KroneckerFactors]:
        """KFAC's factors, by layer. They do not hold the weight decay."""
        return {name: KroneckerFactors._build(own, self._like) for name, own in self._native.factors()}

    def blocks(self) -> dict[str, Array]:
        """A block-diagonal matrix's blocks, by layer."""
        return {name: self._like(block) for name, block in self._native.blocks()}

    def exact_blocks(self) -> list[str]:
        """The arrays that have no Kronecker structure, and got their exact blocks in KFAC or EKFAC."""
        return self._native.exact_blocks()

    def diagonal_blocks(self) -> list[str]:
        """The arrays that have no Kronecker structure, and are so large that they got their diagonals."""
        return self._native.diagonal_blocks()

    def is_sampled(self) -> bool:
        """Whether this KFAC or EKFAC of the GGN comes from a Monte Carlo draw, because the outputs are many."""
        return self._native.is_sampled()

    def stored(self) -> int:
        """How many numbers KFAC, EKFAC or a block-diagonal matrix holds."""
        return self._native.stored()

    def __repr__(self) -> str:
        return f"<Operator: {self._name}, {self.dim:,} × {self.dim:,}>"


def _adopt(matrix: Matrix) -> Operator:
    if hasattr(matrix, "__array__") or not (hasattr(matrix, "shape") and hasattr(matrix, "__matmul__")):
        return Operator._of(_native.Operator.from_dense(doubles("matrix", matrix, 2)), Like.of(matrix), "dense")
    rows, columns = matrix.shape
    if rows != columns:
        raise ValueError(f"matrix: expected a square, found the shape {[rows, columns]}")
    # An operator of PyTorch's kind has a device, and takes only tensors.
    like = Like(matrix.dtype, matrix.device) if hasattr(matrix, "device") else Like()
    return Operator.from_fn(rows, matrix.__matmul__, like=like(np.zeros(0)))
