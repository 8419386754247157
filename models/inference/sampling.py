"""Scorers that estimate a model's scores from shots."""

import zlib
from abc import abstractmethod
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.primitives import BaseSamplerV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error
from qiskit_aer.primitives import SamplerV2

from models.arrays import Array
from models.circuits.builders import DEVICE_BASIS_GATES
from models.circuits.qubits import validate_qubit_count
from models.errors import ModelError
from models.inference.measurements import build_measurements
from models.inference.scorers import Scorer
from models.model import Model

_CX_TO_SINGLE_QUBIT_ERROR_RATIO = 10
_MAX_ERROR_RATE = 0.5
"""At this rate a readout is independent of the state."""


def validate_sampler(sampler: Any) -> BaseSamplerV2:
    if not isinstance(sampler, BaseSamplerV2):
        raise ModelError(f"unknown back end {sampler!r}; choose exact, aer, or a Qiskit sampler (BaseSamplerV2)")
    return sampler


def transpile_for_sampler(circuit: QuantumCircuit, sampler: BaseSamplerV2 | None) -> QuantumCircuit:
    """Transpile for the sampler's `backend`, or to U and CX gates if it has none."""
    # A property of Qiskit's BackendSamplerV2, and a method of IBM's runtime sampler.
    device = getattr(sampler, "backend", None)
    device = device() if callable(device) else device
    basis_gates = None if device else DEVICE_BASIS_GATES
    return transpile(circuit, device, basis_gates, optimization_level=1, seed_transpiler=0)


def arrange_parameter_values(circuit: QuantumCircuit, values_by_vector: dict[str, Array]) -> Array:
    """Return the values [..., parameter] of `circuit.parameters`, from those [..., index] of each parameter vector."""
    shape = np.broadcast_shapes(*(values.shape[:-1] for values in values_by_vector.values()))
    result = np.empty((*shape, circuit.num_parameters))
    for column, parameter in enumerate(circuit.parameters):
        result[..., column] = values_by_vector[parameter.vector.name][..., parameter.index]
    return result


class _ShotScorer(Scorer):
    def __init__(self, model: Model, shots: int) -> None:
        self.measurements = build_measurements(model)
        self.exact_scorer: Any = model.decision.scorer
        self.offsets, self.shots = self.exact_scorer.offsets, shots
        self.circuits = [self._transpile_circuit(measurement.circuit) for measurement in self.measurements]

    @property
    def n_features(self) -> int:
        return self.exact_scorer.n_features

    @abstractmethod
    def _transpile_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit: ...

    def _sample_scores(self, sampler: BaseSamplerV2, X: Array) -> Array:
        """Return the scores [row, column] from a single sampler job for all rows of `X`."""
        inputs, pubs = self.exact_scorer.encoding.compute_circuit_inputs(X), []
        for measurement, circuit in zip(self.measurements, self.circuits, strict=True):
            inputs_by_vector = {"x": inputs[:, None], "y": measurement.support_inputs[None]}
            pubs.append((circuit, arrange_parameter_values(circuit, inputs_by_vector)))
        scores = np.tile(self.offsets, (len(X), 1))
        results = sampler.run(pubs, shots=self.shots).result()
        for measurement, result in zip(self.measurements, results, strict=True):
            bits_by_row = (result.data.meas[row].to_bool_array("little") for row in range(len(X)))
            scores += [measurement.estimate_scores(bits) for bits in bits_by_row]
        return scores


class SamplerScorer(_ShotScorer):
    def __init__(self, model: Model, shots: int, sampler: Any) -> None:
        self.sampler = validate_sampler(sampler)
        super().__init__(model, shots)

    def _transpile_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit:
        return transpile_for_sampler(circuit, self.sampler)

    def compute_scores(self, X: Array) -> Array:
        return self._sample_scores(self.sampler, X)


class AerScorer(_ShotScorer):
    """Seeds each row's shots with a checksum of the row, so that its score is the same in any batch and in a replay."""

    def __init__(self, model: Model, shots: int, noise: float | NoiseModel | None, seed: int) -> None:
        self.noise = noise if noise is None or isinstance(noise, NoiseModel) else create_uniform_noise_model(noise)
        self.simulator = AerSimulator(noise_model=self.noise, max_parallel_threads=1)
        self.seed = seed
        super().__init__(model, shots)

    def _transpile_circuit(self, circuit: QuantumCircuit) -> QuantumCircuit:
        validate_qubit_count(circuit.num_qubits)
        # Without noise, Aer applies a unitary directly. With noise, it is decomposed so that each gate adds its error.
        if self.noise is None:
            return transpile(circuit, self.simulator, optimization_level=0)
        return transpile(circuit, basis_gates=self.noise.basis_gates, optimization_level=1, seed_transpiler=0)

    def compute_scores(self, X: Array) -> Array:
        seeds = [zlib.crc32(row.tobytes(), self.seed) for row in X]
        samplers = (SamplerV2.from_backend(self.simulator, seed=seed) for seed in seeds)
        return np.vstack([self._sample_scores(sampler, row[None]) for sampler, row in zip(samplers, X, strict=True)])


def create_uniform_noise_model(error_rate: float) -> NoiseModel:
    """Create depolarising noise of `error_rate` per CX gate and less per U gate, with readout flips at `error_rate`."""
    if not 0 <= error_rate <= _MAX_ERROR_RATE:
        raise ModelError(f"noise must be a probability from 0 to {_MAX_ERROR_RATE}; got {error_rate}")
    noise = NoiseModel(basis_gates=DEVICE_BASIS_GATES)
    noise.add_all_qubit_quantum_error(depolarizing_error(error_rate / _CX_TO_SINGLE_QUBIT_ERROR_RATIO, 1), "u")
    noise.add_all_qubit_quantum_error(depolarizing_error(error_rate, 2), "cx")
    noise.add_all_qubit_readout_error(ReadoutError([[1 - error_rate, error_rate], [error_rate, 1 - error_rate]]))
    return noise
