"""From the fields of an Airflow connection to ``Settings``."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
import shlex
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from airflow_provider_mcp.client.auth.options import read_oauth
from airflow_provider_mcp.client.extras import STARS, Extras, read_entry
from airflow_provider_mcp.client.policy import POLICIES, read_policy
from airflow_provider_mcp.client.settings import DEFAULT_MAX_RESPONSE_BYTES, DEFAULT_TIMEOUT, Settings
from airflow_provider_mcp.client.wire import HANDSHAKE_VERSIONS, STATELESS_VERSIONS
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.secrets.connection import SecretFields, Secrets
from airflow_provider_mcp.secrets.names import suggests_a_secret

EXTRAS = (
    *("transport", "command", "args", "env", "cwd", "timeout", "headers", "protocol_version"),
    *("verify", "cert", "proxy", "oauth", "max_response_bytes", "mask", "secret_headers", "secret_env"),
    *POLICIES,
)
# The quotes are escaped where JSON is inside JSON.
_JSON_MEMBER = r'"([\w-]+)\\*"\s*:\s*\\*"([^"\\]+)'
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

_TRANSPORTS = {"http": "http", "https": "http", "streamablehttp": "http", "sse": "sse", "stdio": "stdio"}
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_KEY_IN_PATH = r"(?=.*\d)[\w=.~-]{20,}|[A-Za-z]{24,}"
_PASSWORD = "the connection's password"


class ConnectionFields(SecretFields, frozen=True, kw_only=True):
    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    schema: str | None = None
    port: int | None = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None


def read_settings(fields: ConnectionFields) -> Settings:
    extras = Extras(fields.extra)
    # Beside a host, "url" and "type" mean what they always have: for the type http, they are headers.
    if not (fields.host or "").strip():
        url, rest = read_entry(extras.given)
        fields, extras = replace(fields, host=url or fields.host), Extras(rest)
    settings = Settings(
        conn_id=fields.conn_id,
        transport=_transport(extras, fields),
        timeout=extras.number("timeout", DEFAULT_TIMEOUT),
        protocol_version=_protocol_version(extras),
        max_response_bytes=int(extras.number("max_response_bytes", DEFAULT_MAX_RESPONSE_BYTES)),
        policy=read_policy(extras, EXTRAS),
    )
    settings.secrets.add(fields.password, _PASSWORD)
    if not _is_plain_http(fields):
        extras.warn_of_unknown(EXTRAS, fields.conn_id)
    if settings.transport == "stdio":
        return _with_command(settings, extras)
    return _with_url(settings, extras, fields)


def _is_plain_http(fields: ConnectionFields) -> bool:
    return fields.conn_type in ("http", "https")


def _transport(extras: Extras, fields: ConnectionFields) -> str:
    given = extras.text("transport")
    if given is None:
        return "stdio" if extras.text("command") and not fields.host else "http"
    if transport := _TRANSPORTS.get(re.sub(r"[\s_-]", "", given.lower())):
        return transport
    hint = did_you_mean(given, ("http", "sse", "stdio"))
    raise MCPConfigError(f"the extra 'transport' must be http, sse or stdio, got {given!r}.{hint}")


def _protocol_version(extras: Extras) -> str | None:
    given = extras.text("protocol_version")
    if given is None or given.lower() == "auto":
        return None
    known = STATELESS_VERSIONS + HANDSHAKE_VERSIONS
    if given not in known:
        raise MCPConfigError(
            f"the extra 'protocol_version' must be one of {', '.join(known)}, got {given!r}."
        )
    return given


def _with_command(settings: Settings, extras: Extras) -> Settings:
    command, args, env = extras.text("command"), extras.words("args"), _with_hidden(extras, "env")
    if not command:
        raise MCPConfigError("the stdio transport needs the extra 'command'.")
    if " " in command and not os.path.exists(command):
        command, *leading = extras.words("command")
        args = (*leading, *args)
    _add_secrets(settings.secrets, extras, [*env.items(), *_secret_arguments(args, extras.words("mask"))])
    return replace(settings, command=command, args=args, env=env, cwd=extras.text("cwd"))


def _with_hidden(extras: Extras, name: str) -> dict[str, str]:
    """The form stores its entries under a name whose values Airflow's UI and API hide."""
    hidden = extras.mapping(f"secret_{name}")
    if lost := [key for key, value in hidden.items() if value == STARS]:
        raise MCPConfigError(
            f"{lost[0]!r} in the extra 'secret_{name}' is {STARS}, which Airflow shows in place of a secret. "
            f"Edit the connection and type the value again. If the stars are meant, put them in {name!r}."
        )
    return extras.mapping(name) | hidden


def named_arguments(args: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each value with its name: ``--token X``, ``--token=X``, ``-e TOKEN=X``, ``-H "Name: X"``, or JSON."""
    for before, argument in zip(("", *args), args, strict=False):
        yield from re.findall(_JSON_MEMBER, argument)
        if pair := re.fullmatch(r"([\w-]+)(?:=|: ?(?!//))(.+)", argument):
            yield pair[1], pair[2]
        else:
            yield before if before.startswith("-") else "", argument


def _secret_arguments(args: tuple[str, ...], masked: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for name, value in named_arguments(args):
        if "://" in value or (not value.startswith("--") and (suggests_a_secret(name) or name in masked)):
            yield name or "the command's URL", value
    yield from ((name, value) for index, value in enumerate(args) if (name := f"args[{index}]") in masked)


def _add_secrets(secrets: Secrets, extras: Extras, settings: list[tuple[str, str]]) -> None:
    masked = {name.strip(",").lower() for name in extras.words("mask")}
    names = [name.lower() for name, _ in settings]
    if unknown := sorted(masked.difference(names)):
        raise MCPConfigError(
            f"the extra 'mask' takes the names of headers, env, flags or URL parameters, 'args[N]' or "
            f"'path', and one of its entries is none of those.{did_you_mean(unknown[0], names)}"
        )
    hidden = extras.mapping("secret_headers") | extras.mapping("secret_env")
    for name, value in settings:
        secrets.add_setting(name, value, is_declared=name.lower() in masked, is_hidden=name in hidden)


def _with_url(settings: Settings, extras: Extras, fields: ConnectionFields) -> Settings:
    secrets = settings.secrets
    url, login, password = _url(fields)
    secrets.add(password, _PASSWORD)
    headers = _with_hidden(extras, "headers")
    if _is_plain_http(fields):
        # The HTTP provider's connections keep their headers at the top of the extras.
        headers = {
            name: value for name, value in extras.unknown(EXTRAS).items() if isinstance(value, str)
        } | headers
    headers = {name: header_value(name, value) for name, value in headers.items()}
    parts = urlsplit(url)
    keys_in_path = [
        part for part in parts.path.split("/") if len(part) >= 20 and re.fullmatch(_KEY_IN_PATH, part)
    ]
    secrets.hide_in_logs(*keys_in_path)
    _add_secrets(
        secrets, extras, [*headers.items(), *parse_qsl(parts.query), *(("path", key) for key in keys_in_path)]
    )
    if proxy := extras.text("proxy"):
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        secrets.add(urlsplit(proxy).password, "the proxy's password")
    oauth = read_oauth(extras, login, password, secrets)
    return replace(
        settings,
        url=url,
        headers=headers,
        authorization=None if oauth is not None else _authorization(login, password, secrets),
        verify=extras.switch_or_text("verify", default=True),
        cert=_cert(extras),
        proxy=proxy,
        oauth=oauth,
    )


def _url(fields: ConnectionFields) -> tuple[str, str | None, str | None]:
    """Return the URL without credentials, the login and the password."""
    host = (fields.host or "").strip()
    if not host:
        raise MCPConfigError("it needs the server's URL as its host, or the extra 'command' for stdio.")
    # A connection in URI form keeps the URL's path in its schema field.
    schema = (fields.schema or "").strip()
    scheme, path = (schema.lower(), "") if schema.lower() in ("http", "https") else ("", schema)
    try:
        parts = urlsplit(host if "://" in host else f"//{host}")
        port = parts.port or fields.port
        if parts.port == 0:
            raise ValueError
    except ValueError:
        raise MCPConfigError("its host is not a valid URL. Check the port and any brackets.") from None
    name = parts.hostname or ""
    scheme = parts.scheme or scheme or _usual_scheme(fields, name, port)
    if scheme not in ("http", "https") or not name or " " in name:
        raise MCPConfigError("its host must be an http:// or https:// URL.")
    authority = (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")
    if path:
        path = f"{parts.path.rstrip('/')}/{path.lstrip('/')}"
    url = f"{scheme}://{authority}{path or parts.path}" + (f"?{parts.query}" if parts.query else "")
    login = fields.login or unquote(parts.username or "")
    return url, login or None, fields.password or unquote(parts.password or "") or None


def _usual_scheme(fields: ConnectionFields, host: str, port: int | None) -> str:
    if fields.conn_type == "https" or port in (443, 8443):
        return "https"
    is_local = is_loopback(host) or "." not in host
    return "http" if fields.conn_type == "http" or port == 80 or is_local else "https"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def header_value(name: str, value: str) -> str:
    value = value.strip()
    if not HEADER_NAME.fullmatch(name):
        raise MCPConfigError(f"{shlex.quote(name.partition(':')[0])} is not a valid name for a header.")
    if not _HEADER_VALUE.fullmatch(value):
        raise MCPConfigError(f"the header {name!r} holds a line break or a character that is not ASCII.")
    return value


def basic_authorization(login: str, password: str, secrets: Secrets) -> str:
    encoded = base64.b64encode(f"{login}:{password}".encode()).decode()
    secrets.add(encoded, _PASSWORD)
    return f"Basic {encoded}"


def bearer_authorization(token: str, secrets: Secrets, name: str = _PASSWORD) -> str:
    token = re.sub(r"(?i)^bearer\s+", "", token.strip())
    secrets.add(token, name)
    return header_value("Authorization", f"Bearer {token}")


def _authorization(login: str | None, password: str | None, secrets: Secrets) -> str | None:
    if login:
        return basic_authorization(login, password or "", secrets)
    return bearer_authorization(password, secrets) if password else None


def _cert(extras: Extras) -> tuple[str, ...]:
    given = extras.raw("cert")
    is_one_path = isinstance(given, str) and not given.lstrip().startswith("[")
    paths = (given.strip(),) if is_one_path else extras.words("cert")
    if len(paths) > 2:
        raise MCPConfigError("the extra 'cert' must be one file, or a list of a certificate and its key.")
    return paths
