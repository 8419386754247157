"""Columns that are read with a cached layout, compared with Astropy's own access to them."""

import numpy as np
import pytest
from astropy.io import fits

from trigger.fits import get_end_offset, open_fits
from trigger.fits_columns import get_column_data, read_column

VALUES = np.arange(30).reshape(5, 2, 3)


def write_table(path, *columns):
    fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU.from_columns(columns), fits.ImageHDU(VALUES)]).writeto(path)
    return path


@pytest.mark.parametrize("file_name", ["table.fits", "table.fits.gz"])
def test_every_column_type_matches_astropy(tmp_path, file_name):
    scalars = VALUES[:, 0, 0]
    columns = [
        *(fits.Column(f"Scalar_{code}", code, array=scalars) for code in "BIJKED"),
        fits.Column("MATRIX", "6E", dim="(3,2)", array=VALUES),
        fits.Column("SCALED", "E", bscale=2, bzero=1, array=scalars.astype(float)),
        fits.Column("UNSIGNED", "I", bzero=2**15, array=scalars.astype(np.uint16)),
        fits.Column("TEXT", "4A", array=scalars.astype(str)),
        fits.Column("FLAG", "L", array=scalars > 6),
        fits.Column("VARIABLE", "PE()", array=list(VALUES[:, 0])),
    ]
    path = write_table(tmp_path / file_name, *columns)
    expected = fits.getdata(path, 1)
    with open_fits(path) as hdus:
        for row_count in 2, None, 3, 100:
            for name in expected.names:
                values = get_column_data(hdus[1], name.upper(), row_count)[1]
                np.testing.assert_array_equal(list(values), list(expected[name][:row_count]))


def test_tables_that_differ_only_in_unit_do_not_share_a_layout(tmp_path):
    for unit, expected_tev in ("TeV", 2), ("GeV", 2e-3):
        with open_fits(write_table(tmp_path / f"{unit}.fits", fits.Column("ENERGY", "D", unit, array=[2]))) as hdus:
            assert read_column(hdus[1], "ENERGY", "TeV") == pytest.approx([expected_tev])


@pytest.mark.parametrize("file_name", ["table.fits", "table.fits.gz"])
def test_end_offset_omits_later_hdus(tmp_path, file_name):
    path = write_table(tmp_path / file_name, fits.Column("TIME", "D", array=[1, 2]))
    with open_fits(path) as hdus:
        end_offset = get_end_offset(hdus[1])
    with open_fits(path, end_offset) as hdus:
        assert len(hdus) == 2
        assert read_column(hdus[1], "TIME").tolist() == [1, 2]
