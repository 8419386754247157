"""The settings of a Kafka connection: broker addresses, topic names, TLS and SASL."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, SecretStr, model_validator

Topic = Literal[
    "photons",
    "responses",
    "alerts",
    "status",
    "truth",
    "rejected",
    "checkpoints",
    "claims",
    "notices",
    "followups",
    "relays",
]


def _validate_addresses(value: str) -> str:
    addresses = [address.strip() for address in value.split(",")]
    for address in addresses:
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", address, re.ASCII)
        if not match or not 0 < int(match[1]) < 65536:
            raise ValueError("expected HOST:PORT, or a comma-separated list of them")
    return ",".join(addresses)


def _validate_topic_prefix(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", value):
        raise ValueError(
            "expected up to 200 letters, digits, dots, dashes and underscores, the first a letter or digit"
        )
    return value


def _validate_pem_path(path: Path) -> Path:
    """Reject a private key given in place of its path, which the error about a missing file would quote."""
    if "-----BEGIN" in str(path):
        raise ValueError("expected the path of a PEM file; got the content of one")
    return path


def _validate_token_url(value: str) -> str:
    try:
        url = urlsplit(value)
    except ValueError:  # Its message quotes the URL, which can include a password.
        raise ValueError("not a valid URL") from None
    if url.scheme != "https" and not (url.scheme == "http" and url.hostname in ("127.0.0.1", "localhost")):
        raise ValueError("must start with https://, because the client secret is sent to it")
    return value


TokenUrl = Annotated[str, AfterValidator(_validate_token_url)]
_PemPath = Annotated[Path, AfterValidator(_validate_pem_path)]


class KafkaSettings(BaseModel):
    broker: Annotated[str, AfterValidator(_validate_addresses)] = "127.0.0.1:9092"
    """Kafka's ``HOST:PORT``, or several with commas between them."""
    topic_prefix: Annotated[str, AfterValidator(_validate_topic_prefix)] = "grb"
    """The first part of each topic's name."""
    partitions: Annotated[int, Field(ge=1, le=1000)] = 8
    """Partition count of a newly created photon topic, which is the maximum number of active workers."""

    tls: bool | None = None
    """If unset, TLS is enabled by `tls_ca_file`, `tls_cert_file` or `sasl_mechanism`."""
    tls_ca_file: _PemPath | None = None
    """PEM file of the CA that signed the broker's certificate. If unset, the system's CAs are trusted."""
    tls_cert_file: _PemPath | None = None
    """PEM file with this client's certificate and key, for mutual TLS."""
    tls_strict: bool = True
    """Require the certificate extensions of RFC 5280. The chain and the host name are verified either way."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    """``PLAIN`` (only over TLS), ``SCRAM-SHA-256``, ``SCRAM-SHA-512`` or ``OAUTHBEARER``."""
    sasl_username: str | None = None
    """The login name; with OAUTHBEARER, the client id."""
    sasl_password: SecretStr | None = None
    """The password; with OAUTHBEARER, the client secret. It has no flag, which other users could read."""
    sasl_password_file: Path | None = None
    """A file with the password, as an alternative to `sasl_password`."""
    oauth_token_url: TokenUrl | None = None
    """An OAuth 2 token endpoint that supports the client credentials grant. A token is renewed at half its life."""
    oauth_scope: str | None = None
    """The scope to request from `oauth_token_url`."""
    oauth_token_file: Path | None = None
    """Alternative to `oauth_token_url`: a token that another process renews. It is read for each connection."""

    @model_validator(mode="after")
    def _validate_authentication(self) -> Self:
        token_source = self.oauth_token_url or self.oauth_token_file
        password = self.sasl_password or self.sasl_password_file
        if not self.sasl_mechanism and (self.sasl_username or password):
            raise ValueError("sasl_username and sasl_password require sasl_mechanism, such as SCRAM-SHA-512")
        if bool(token_source) != (self.sasl_mechanism == "OAUTHBEARER"):
            raise ValueError(
                "sasl_mechanism OAUTHBEARER and oauth_token_url (or oauth_token_file) must be set together"
            )
        if self.sasl_mechanism and not self.oauth_token_file and not (self.sasl_username and password):
            raise ValueError(f"{self.sasl_mechanism} requires sasl_username, and sasl_password or sasl_password_file")
        if self.sasl_mechanism == "PLAIN" and self.tls is False:
            raise ValueError("sasl_mechanism PLAIN sends the password unencrypted, so it requires TLS; got tls: false")
        return self

    def get_topic_name(self, kind: Topic) -> str:
        """Return the full name of a topic, such as ``grb.photons``."""
        return f"{self.topic_prefix}.{kind}"
