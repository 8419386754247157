"""The options that `notices` and `followup` share."""

import click

from grbtrigger.cli.options import Command

MANUAL_OPTION_NAMES = ("t0", "position", "radius", "redshift", "name")

_NOTICE_OPTIONS = [
    click.option("--t0", metavar="UTC", help="Trigger time, in ISO 8601 or as an MJD."),
    click.option("--position", metavar="RA,DEC", help="Position (ICRS; degrees or sexagesimal)."),
    click.option("--radius", type=float, metavar="DEG", help="90 % error radius of --position [default: 0]."),
    click.option("--redshift", type=float, metavar="Z", help="Redshift, for the absorption by the EBL."),
    click.option("--name", metavar="TEXT", help="The transient's name, such as 'GRB 190114C'; a typed notice's id."),
    click.option(
        "--allow-host",
        "sky_map_hosts",
        multiple=True,
        metavar="HOST",
        callback=lambda _context, _option, hosts: hosts or None,
        help="Download the sky maps that notices link to on this host.",
    ),
]


def add_notice_options(command: Command) -> Command:
    for option in reversed(_NOTICE_OPTIONS):
        command = option(command)
    return command
