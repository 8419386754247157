"""A data set and its file: a NumPy archive of X, y and a JSON description, readable by ``numpy.load``."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from grbtrigger.labeled_table import DEFAULT_LABEL, LabeledTable, is_archive, open_archive, read_labeled_table
from grbtrigger.paper.light_curves import BIN_WIDTHS_S
from grbtrigger.training.light_curve_features import (
    Quantity,
    compute_bin_significances,
    parse_burst_labels,
    resolve_quantity,
    sort_numbered_bins,
)
from models.atomic import open_atomic_write
from trigger.data.arrays import Floats, Ints
from trigger.errors import InputError
from trigger.search.features.spec import FeatureSpec
from trigger.search.geometry.time_intervals import WINDOW_S

log = logging.getLogger(__name__)


class _Metadata(msgspec.Struct):
    """Stored as JSON under the key ``about``."""

    format: Literal["grb-trigger data set"]
    version: Literal[1]
    layout: FeatureSpec | None
    provenance: dict[str, Any]


@dataclass(frozen=True)
class DataSet:
    X: Floats
    """[row, input], as the trigger passes them to a model: significances, and any shape features."""
    y: Ints
    """1 for a burst, else 0."""
    feature_spec: FeatureSpec | None
    """None if the rows are not trigger windows."""
    provenance: dict[str, Any]

    @property
    def source_quantity(self) -> Quantity:
        """What the source of the rows held. Counts have already been converted to the significances in `X`."""
        return self.provenance.get("quantity", "significances")

    def write(self, path: Path | str) -> None:
        metadata = msgspec.json.encode(
            _Metadata("grb-trigger data set", 1, self.feature_spec, self.provenance)
        ).decode()
        with open_atomic_write(Path(path)) as file:
            np.savez_compressed(file, X=self.X, y=self.y, about=metadata)

    @classmethod
    def read(
        cls,
        path: Path | str,
        *,
        quantity: Quantity | None = None,
        label: str = DEFAULT_LABEL,
        features: Sequence[str] | None = None,
        bin_s: int | None = None,
    ) -> DataSet:
        """Read a file that `write` wrote, or labeled light curves: a table, or a NumPy archive of X and y.

        The keywords apply to light curves, and are the flags `--quantity`, `--label`, `--features` and `--bin`. A curve
        is one row, oldest bin first. `bin_s` defaults to the width at which its bins fill the trigger's window.
        """
        path = Path(path)
        if is_archive(path):
            with open_archive(path) as archive:
                if "about" in archive:
                    if quantity == "counts" or features or bin_s:
                        raise InputError(f"{path}: states its own layout; omit --quantity, --features and --bin")
                    metadata = _decode_metadata(path, str(archive["about"]))
                    return cls(archive["X"], archive["y"], metadata.layout, metadata.provenance)
        table = read_labeled_table(path, label, features, flatten_matrices=False)
        try:
            return _convert_light_curves(table, quantity, bin_s, path.name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def read_stored_feature_spec(path: Path) -> FeatureSpec:
    """Return the features of a file that `DataSet.write` wrote.

    Light curves are refused: an estimator fitted to their columns expects another order, and possibly counts.
    """
    if is_archive(path):
        with open_archive(path) as archive:
            if "about" in archive and (spec := _decode_metadata(path, str(archive["about"])).layout):
                return spec
    raise InputError(
        f"{path}: not a file of trigger windows from 'dataset'; for light curves use 'train', "
        "which converts them to the trigger's features"
    )


def _decode_metadata(path: Path, text: str) -> _Metadata:
    try:
        return msgspec.json.decode(text, type=_Metadata)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: unsupported data set version ({error}); upgrade grb-trigger") from None


def _convert_light_curves(table: LabeledTable, quantity: Quantity | None, bin_s: int | None, file_name: str) -> DataSet:
    """Return the curves as the trigger would present them: significances of excesses, newest bin first."""
    table, y = sort_numbered_bins(table), parse_burst_labels(table)
    quantity = resolve_quantity(table, y, quantity)
    spec = _find_feature_spec(table, bin_s)
    X = compute_bin_significances(table.X) if quantity == "counts" else table.X.clip(0)
    return DataSet(X[:, ::-1], y, spec, {"kind": "light curves", "file": file_name, "quantity": quantity})


def _find_feature_spec(table: LabeledTable, bin_s: int | None) -> FeatureSpec | None:
    """Return the equal bins that have as many features as `table`, if the trigger has such bins."""
    bin_count = table.X.shape[1]
    columns = " to ".join(map(repr, dict.fromkeys([table.columns[0], table.columns[-1]])))
    widths_by_count = {round(WINDOW_S / width_s): width_s for width_s in BIN_WIDTHS_S}
    width_s = widths_by_count.get(bin_count)
    if bin_s and bin_s != width_s:
        raise InputError(f"--bin {bin_s} requires {WINDOW_S / bin_s:g} bins per curve; got {bin_count} ({columns})")
    if not width_s:
        message = "The curves have %d bins (%s). The trigger can only run a model with one of these numbers: %s."
        log.warning(message, bin_count, columns, ", ".join(map(str, sorted(widths_by_count))))
        return None
    if not bin_s:
        log.warning("Reading %s as %d bins of %d s, oldest first.", columns, bin_count, width_s)
    return FeatureSpec.from_bin_width(width_s)
