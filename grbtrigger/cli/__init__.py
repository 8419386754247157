"""The ``grb-trigger`` command. Each module defines one subcommand, and defers slow imports until it runs."""

import gc
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from typing import NoReturn

import click

from grbtrigger.cache import configure_numba_cache
from grbtrigger.cli.options import reject_split_position
from models.errors import ModelError
from trigger.errors import InputError, RunError

_HELPER_MODULES = {"batch_duration", "followup_output", "notice_options", "options", "output", "progress"}
_EXIT_FAILURE, _EXIT_BAD_INPUT, _EXIT_INTERRUPTED = 1, 2, 130


class _LazyCommandGroup(click.Group):
    """Discovers subcommands from the modules of this package, and imports each on demand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        reject_split_position(args)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({module.name for module in iter_modules(__path__)} - _HELPER_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in self.list_commands(ctx) else None


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="grb-trigger")
def cli() -> None:
    """A real-time gamma-ray burst trigger. Start with 'grb-trigger demo'."""


def main() -> None:
    """Run a command. Exit 0 when done, 1 on failure, 2 on bad input, 130 when interrupted."""
    # The arrays are too small to benefit from BLAS threads; parallel work uses joblib processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, TextIOWrapper):
        # JSON must be UTF-8 in any locale, and printed alerts contain non-ASCII characters such as σ.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        configure_numba_cache()
        sys.exit(cli.main(prog_name="grb-trigger", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(_EXIT_BAD_INPUT)
    except click.Abort:
        sys.exit(_EXIT_INTERRUPTED)
    except click.ClickException as error:
        _exit_with_error(error.format_message(), error.exit_code)
    except (InputError, ModelError) as error:
        _exit_with_error(str(error), _EXIT_BAD_INPUT)
    except RunError as error:
        _exit_with_error(str(error), _EXIT_FAILURE)
    except OSError as error:
        if error.filename:
            _exit_with_error(f"{error.filename}: {error.strerror}", _EXIT_BAD_INPUT)
        _exit_with_error(str(error), _EXIT_FAILURE)
    finally:
        # The interpreter would otherwise spend 0.15 s at exit on collecting the imported libraries' objects.
        gc.freeze()


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    """Print `message` as a single line on stderr, and exit."""
    click.echo(f"grb-trigger: {' '.join(message.split())}", err=True)
    sys.exit(exit_code)
