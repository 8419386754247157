"""All settings. In decreasing precedence: flags, ``GRB_TRIGGER_*`` environment variables, and the YAML file."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from grbtrigger.followups.settings import NoticeSettings
from trigger.errors import InputError
from trigger.followup.settings import FollowUpSettings
from trigger.io.tables.secrets import may_contain_secret
from trigger.io.tables.yaml_files import read_yaml_entries
from trigger.kafka.settings import KafkaSettings
from trigger.search.settings import SearchSettings
from trigger.service.settings import ServiceSettings

if TYPE_CHECKING:
    from models.model import Model

_ENV_PREFIX = "GRB_TRIGGER_"
_EMBEDDED_PASSWORD_KEY = re.compile(r"\ssasl[_-]password\b")
"""Matches a value into which YAML has folded the password's line, because of an indent or an unclosed quote."""


class Settings(BaseSettings, KafkaSettings, ServiceSettings, SearchSettings, FollowUpSettings, NoticeSettings):
    model_config = SettingsConfigDict(env_prefix=_ENV_PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    model: str = "fp-pegasos"
    """``fp-pegasos``, ``dr-qnn``, ``classical``, or the path of a model file."""
    irf: Path | None = None
    """A GADF IRF file to use instead of an event file's own or the built-in LST."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """The seed of all random numbers. If unset it is 0, except that `simulate` and `demo` say which they use."""
    backend: str = "exact"
    """``exact``, ``aer``, or ``module:name`` of a Qiskit sampler or of a function that returns one."""
    shots: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """Shots for each candidate, with a `backend` other than ``exact``."""

    def load_model(self) -> Model:
        """Load `model`, and configure it to run on `backend`."""
        from models.serialization import load_model

        model = load_model(self.model)
        if self.backend == "exact":
            return model
        if not self.target:
            raise InputError(f"backend '{self.backend}' is too slow for a blind search and requires --target RA,DEC")
        from models.inference.backends import with_backend

        try:
            backend = self.backend if self.backend == "aer" else resolve_name(self.backend)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"setting backend: expected exact, aer or MODULE:NAME of a sampler; got '{self.backend}' ({error})"
            ) from None
        seed = (self.seed or 0) if backend == "aer" else None
        return with_backend(model, backend() if callable(backend) else backend, shots=self.shots, seed=seed)


def load_settings(config: Path | str | None = None, **flags: Any) -> Settings:
    """Merge the file `config`, the environment and `flags`. A flag whose value is None is treated as absent."""
    for variable in os.environ:
        if variable.startswith(_ENV_PREFIX) and not variable.startswith(f"{_ENV_PREFIX}TEST_"):
            _validate_setting_name(variable.removeprefix(_ENV_PREFIX).lower(), f"variable {variable}")
    file_values = _read_config_file(Path(config)) if config else {}
    flag_values = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**file_values | EnvSettingsSource(Settings)() | flag_values)
    except ValidationError as error:
        detail = error.errors()[0]
        prefix = f"setting {detail['loc'][0]}: " if detail["loc"] else ""
        hint = "; in a YAML file, put it in single quotes" if detail["type"] == "string_type" else ""
        raise InputError(prefix + detail["msg"].removeprefix("Value error, ") + hint) from None


def _read_config_file(path: Path) -> dict[str, Any]:
    entries = read_yaml_entries(path)
    has_secret = any(may_contain_secret(entry.key) for entry in entries)
    values: dict[str, Any] = {}
    for line, key, value in entries:
        name, source = key.replace("-", "_"), f"{path}, line {line}"
        # A syntax error can turn a password, or a part of one, into a key.
        _validate_setting_name(name, source, may_quote=not has_secret and value is not None and name.isidentifier())
        if name in values:
            raise InputError(f"{source}: setting {name} is given twice")
        if isinstance(value, str) and _EMBEDDED_PASSWORD_KEY.search(value):
            raise InputError(f"{source}: the value of {name} includes sasl_password; check the indentation and quotes")
        values[name] = value
    return values


def _validate_setting_name(name: str, source: str, may_quote: bool = True) -> None:
    if name not in Settings.model_fields:
        close_matches = get_close_matches(name.lower(), Settings.model_fields, n=1)
        suggestion = f"; did you mean '{close_matches[0]}'?" if close_matches else ""
        raise InputError(f"{source}: unknown setting{f' {name!r}' if may_quote else ''}{suggestion}")
