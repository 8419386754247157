"""The basis encoding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from models.arrays import Array
from models.circuits.encodings.base import Encoding, EncodingOptions
from models.circuits.qubits import validate_qubit_count
from models.document import register_part
from models.errors import ModelError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_MAX_BITS = 32
"""Keeps a level exact in both float64 and int64."""


@register_part("Basis", {"features": "features", "bits": "bits"})
@dataclass(frozen=True, eq=False)
class Basis(Encoding):
    """⊗ⱼ |⌊2ᵇ xⱼ⌋⟩: each feature in [0, 1] is quantised to b bits, and the bits select one basis state.

    Two states are equal or orthogonal, so a kernel model recognises only the bit patterns that it was trained on.
    """

    names = ("basis",)

    features: int
    """The number of features."""
    bits: int = 1
    """The number of qubits for each feature."""

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= _MAX_BITS:
            raise ModelError(f"a basis encoding takes 1 to {_MAX_BITS} bits for each feature; got {self.bits}")

    @classmethod
    def from_options(cls, n_features: int, options: EncodingOptions) -> Self:
        bits, remainder = divmod(options.qubits or n_features, n_features)
        if remainder:
            raise ModelError(f"qubits must be a multiple of the {n_features} features; got {options.qubits}")
        return cls(n_features, bits)

    @property
    def n_features(self) -> int:
        return self.features

    @property
    def n_qubits(self) -> int:
        return self.features * self.bits

    def compute_states(self, X: Array) -> Array:
        validate_qubit_count(self.n_qubits)
        states = np.zeros((len(X), 2**self.n_qubits))
        states[np.arange(len(X)), self.compute_circuit_inputs(X).astype(int) @ 2 ** np.arange(self.n_qubits)] = 1
        return states

    def compute_kernel(self, X: Array, Y: Array) -> Array:
        _, pattern_ids = np.unique(self._quantize_features(np.vstack([X, Y])), axis=0, return_inverse=True)
        return np.equal.outer(pattern_ids[: len(X)], pattern_ids[len(X) :]).astype(float)

    def build_circuit(self) -> QuantumCircuit:
        """Build RY(π × bit) on each qubit, which acts on |0⟩ as an X gate if the bit is 1."""
        from qiskit.circuit import ParameterVector, QuantumCircuit

        circuit = QuantumCircuit(self.n_qubits)
        for qubit, bit in enumerate(ParameterVector("x", self.n_qubits)):
            circuit.ry(np.pi * bit, qubit)
        return circuit

    def compute_circuit_inputs(self, X: Array) -> Array:
        """Return the bits [row, qubit], each feature's least significant one first."""
        bits = self._quantize_features(X)[:, :, None] >> np.arange(self.bits) & 1
        return bits.reshape(len(X), self.n_qubits).astype(float)

    def _quantize_features(self, X: Array) -> Array:
        return np.clip(X * 2**self.bits, 0, 2**self.bits - 1).astype(np.int64)
