"""Scoring a trained model by running its circuits: on Qiskit Aer, or on any Qiskit sampler."""

import dataclasses
from typing import TYPE_CHECKING

from models.conversion import ModelLike, convert_to_model
from models.errors import ModelError
from models.model import Model

if TYPE_CHECKING:
    from qiskit.primitives import BaseSamplerV2
    from qiskit_aer.noise import NoiseModel

# Aliases are evaluated lazily, so `inspect.signature` works without the slow import of Qiskit.
type Backend = str | BaseSamplerV2
type Noise = float | NoiseModel

DEFAULT_SHOTS = 4096
MAX_SHOTS = 10_000_000


def resolve_shots(backend: Backend, shots: int | None) -> int | None:
    """Return the validated number of shots for `backend`, or None for exact simulation."""
    if backend == "exact":
        if shots is not None:
            raise ModelError("the exact back end takes no shots; choose the aer back end, or leave shots out")
        return None
    shots = DEFAULT_SHOTS if shots is None else shots
    if not 1 <= shots <= MAX_SHOTS:
        raise ModelError(f"shots must be from 1 to {MAX_SHOTS:,}; got {shots}")
    return shots


def with_backend(
    model: ModelLike,
    backend: Backend = "exact",
    *,
    shots: int | None = None,
    noise: Noise | None = None,
    seed: int | None = None,
) -> Model:
    """Return a copy of `model` that is scored by "exact" simulation, by "aer", or by a Qiskit sampler.

    `model` may also be a fitted estimator or pipeline.

    `noise` and `seed` apply to Aer. A number for `noise` is the error rate of a CX gate and of a readout; that of a
    single-qubit gate is a tenth of it. Circuits are transpiled for a sampler's `backend`, if it has one.
    """
    model = convert_to_model(model)
    if noise is not None and backend != "aer":
        raise ModelError("noise is simulated by the aer back end only")
    shots = resolve_shots(backend, shots)
    if shots is None:
        return model.replace(backend=None)

    from models.inference import sampling

    scorer = (
        sampling.AerScorer(model, shots, noise, seed or 0)
        if backend == "aer"
        else sampling.SamplerScorer(model, shots, backend)
    )
    return model.replace(backend=dataclasses.replace(model.decision, scorer=scorer))
