"""The connection's extra ``oauth``."""

from __future__ import annotations

from airflow_provider_mcp.client.extras import Extras
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.schema.suggestions import did_you_mean
from airflow_provider_mcp.secrets.connection import SecretFields, Secrets

_CHOICES = {
    "grant": ("client_credentials", "authorization_code"),
    "auth_method": ("client_secret_basic", "client_secret_post", "private_key_jwt", "none"),
}


class OAuthOptions(SecretFields, frozen=True, kw_only=True):
    client_id: str | None = None
    client_secret: str | None = None
    private_key: str | None = None
    key_id: str | None = None
    algorithm: str | None = None
    auth_method: str | None = None
    grant: str | None = None
    refresh_token: str | None = None
    scope: str | None = None
    issuer: str | None = None
    token_url: str | None = None
    resource: str | None = None
    client_metadata_url: str | None = None

    @property
    def has_client_credentials(self) -> bool:
        is_confidential = bool(self.client_id and (self.client_secret or self.private_key))
        return is_confidential and self.grant != "authorization_code"


def read_oauth(
    extras: Extras, login: str | None, password: str | None, secrets: Secrets
) -> OAuthOptions | None:
    raw = extras.raw("oauth")
    switch = None if isinstance(raw, dict) else extras.switch_or_text("oauth", default=False)
    if switch is False:
        return None
    given = Extras(None if switch is True else raw, label="oauth option")
    names = OAuthOptions.__struct_fields__
    # An error, not a warning: a misspelt "issuer" would let the secret go to any server.
    for name in given.unknown(names):
        raise MCPConfigError(f"the oauth option {name!r} is unknown.{did_you_mean(name, names)}")
    values = {name: given.text(name) for name in names if name != "scope"}
    values["scope"] = " ".join(given.words("scope")) or None
    values["client_id"] = values["client_id"] or login
    values["client_secret"] = values["client_secret"] or password
    for name, choices in _CHOICES.items():
        if values[name] not in (None, *choices):
            raise MCPConfigError(f"the oauth option {name!r} must be one of {', '.join(choices)}.")
    if (values["client_secret"] or values["private_key"]) and not values["client_id"]:
        raise MCPConfigError("OAuth needs the client's id, as the login or the oauth option 'client_id'.")
    for name in ("client_secret", "private_key", "refresh_token"):
        secrets.add(values[name], f"the OAuth option {name}")
    return OAuthOptions(**values)
