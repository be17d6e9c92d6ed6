"""Who may talk to a server: keys, browser origins and TLS."""

import hmac
import ipaddress
import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from segue.core.errors import ConfigError

KEY_VARIABLE = "SEGUE_API_KEY"


def api_key(given: str | None = None) -> str | None:
    """`given`, or else the key in the environment. A blank one is none."""
    key = (os.environ.get(KEY_VARIABLE, "") if given is None else given).strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"The API key ({KEY_VARIABLE}) must be printable ASCII on one line.")
    return key or None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def has_key(authorization: list[str], key: str | None) -> bool:
    """Whether a header holds `key`, as openpi (`Api-Key`) or Prometheus (`Bearer`) sends it."""
    if key is None:
        return True
    scheme, _, offered = "".join(authorization[:1]).partition(" ")
    return scheme.lower() in ("api-key", "bearer") and hmac.compare_digest(
        offered.encode(errors="replace"), key.encode()
    )


def is_same_site(origins: list[str], hosts: list[str], key: str | None) -> bool:
    """Whether a request comes from no web page at all, or names this very server as its origin.

    A page can point its own domain at 127.0.0.1, so without a key only loopback names count.
    """
    try:
        return all(
            [origin.netloc] == hosts and (key is not None or is_loopback(origin.hostname))
            for origin in map(urlsplit, origins)
        )
    except ValueError:
        return False


def server_tls(cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    if cert_file is None and key_file is None:
        return None
    if cert_file is None:
        raise ConfigError(f"--tls-key {key_file} needs its certificate, as --tls-cert.")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        raise ConfigError(
            f"TLS needs a PEM certificate and its private key, but --tls-cert {cert_file} and "
            f"--tls-key {key_file} gave: {error}"
        ) from None
    return context


def client_tls(ca_file: str | Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"ca_file {ca_file} is not a PEM certificate: {error}") from None
