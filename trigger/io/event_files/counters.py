"""Event lists of counters (instruments without imaging).

These are Fermi GBM time-tagged events (TTE), Fermi LAT Low Energy events (LLE), and any file with ``IMAGING = F``.
"""

import numpy as np
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.data.flux import KEV_PER_TEV
from trigger.data.response import Response
from trigger.fits import Hdu, find_table, get_column_names, get_number
from trigger.fits_columns import read_column

_ENERGY_RANGES_TEV = {"NAI": (50e-9, 300e-9), "BGO": (200e-9, 10e-6), "LLE": (10e-6, 0.1)}
"""The energies searched, by detector type. For the NaI detectors this is the band of GBM's onboard trigger."""


def create_counter_response(header: fits.Header) -> Response | None:
    """Return the response of the counter that an EVENTS header describes, or None for an imaging instrument."""
    if header.get("IMAGING") is False:
        min_kev, max_kev = get_number(header, "E_MIN") or 0, get_number(header, "E_MAX") or 0
        if not 0 < min_kev < max_kev:
            raise ValueError(
                "with IMAGING = F, the EVENTS header needs E_MIN and E_MAX, the band to search in keV, "
                f"with 0 < E_MIN < E_MAX; got {header.get('E_MIN')} and {header.get('E_MAX')}"
            )
        return Response.create_counter(
            str(header.get("TELESCOP", "counter")), min_kev / KEV_PER_TEV, max_kev / KEV_PER_TEV
        )
    if "LLECUT" in header:
        return Response.create_counter("Fermi LAT LLE", *_ENERGY_RANGES_TEV["LLE"])
    detector_name = str(header.get("DETNAM", ""))
    detector_type = detector_name[:3]
    if header.get("INSTRUME") == "GBM" and detector_type in _ENERGY_RANGES_TEV:
        return Response.create_counter(f"Fermi GBM {detector_name}", *_ENERGY_RANGES_TEV[detector_type])
    return None


def read_channel_energies_tev(hdus: list[Hdu], event_table: fits.BinTableHDU) -> Floats:
    """Return each event's energy: the geometric centre of its pulse-height channel, or NaN outside EBOUNDS."""
    bounds_table = find_table(hdus, "EBOUNDS")
    if bounds_table is None or "PHA" not in get_column_names(event_table.header):
        raise ValueError(
            "the EVENTS table needs a column ENERGY or, as in a TTE file, a column PHA and an EBOUNDS table"
        )
    min_tev, max_tev = (read_column(bounds_table, name, "TeV", "keV") for name in ("E_MIN", "E_MAX"))
    channels, centres_tev = read_column(bounds_table, "CHANNEL"), np.sqrt(min_tev * max_tev)
    return np.interp(read_column(event_table, "PHA"), channels, centres_tev, np.nan, np.nan).astype(np.float32)
