"""Energies and durations as text. Like the Circular's draft, this module must not import NumPy."""

_KEV_PER_GEV, _KEV_PER_TEV = 1e6, 1e9


def format_energy_band(band_kev: tuple[float, float]) -> str:
    """Return text such as "300 GeV to 20 TeV"."""
    return " to ".join(
        f"{energy_kev / _KEV_PER_TEV:g} TeV" if energy_kev >= _KEV_PER_TEV else f"{energy_kev / _KEV_PER_GEV:g} GeV"
        for energy_kev in band_kev
    )


def format_duration(duration_s: float) -> str:
    return f"{duration_s:.0f} s" if abs(duration_s) < 2 * 3600 else f"{duration_s / 3600:.1f} h"
