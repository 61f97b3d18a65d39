"""The well-known documents. Most of their paths lie outside our prefix, where Airflow answers with its UI."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow_provider_mcp.provider_info import URL_PREFIX
from airflow_provider_mcp.web.sign_in.addresses import ENDPOINT, ISSUER, is_on, listed_hosts, public_url

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

RESOURCE_METADATA = f"{URL_PREFIX}/.well-known/oauth-protected-resource"
_WELL_KNOWN = re.compile(
    r"/\.well-known/(oauth-protected-resource|oauth-authorization-server|openid-configuration)"
)
_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "mcp-protocol-version"}


class DiscoveryMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http" and (name := _document_at(scope["path"])):
            from starlette.responses import JSONResponse

            off = {"detail": "Signing in with OAuth is off. Send an Airflow token."}
            answer = JSONResponse(_document(name), 200, _CORS) if is_on() else JSONResponse(off, 404, _CORS)
        await answer(scope, receive, send)


def _document_at(path: str) -> str | None:
    """Clients put the well-known part before the server's path, after it, or in its place."""
    if not (found := _WELL_KNOWN.search(path)):
        return None
    rest, prefix = (path[: found.start()] + path[found.end() :]).rstrip("/"), urlsplit(public_url()).path
    ours = [start + end for start in ("", prefix, prefix * 2) for end in ("", URL_PREFIX, ENDPOINT, ISSUER)]
    return found[1] if rest in ours else None


def _takes_documents() -> bool:
    try:
        return bool(listed_hosts())
    except ValueError:  # web/settings.py has reported it, and switched off the endpoint.
        return False


def _document(name: str) -> dict[str, Any]:
    issuer = public_url(ISSUER)
    if name == "oauth-protected-resource":
        return {
            "resource": public_url(ENDPOINT),
            "resource_name": "Airflow",
            "authorization_servers": [issuer],
            "bearer_methods_supported": ["header"],
        }
    methods = ["client_secret_post", "client_secret_basic", "none"]
    # Behind a proxy that passes on Airflow's prefix alone, only OpenID's path is in reach. It demands these.
    openid = {
        "jwks_uri": f"{issuer}/keys",
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [],
    }
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "registration_endpoint": f"{issuer}/register",
        "revocation_endpoint": f"{issuer}/revoke",
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": methods,
        "revocation_endpoint_auth_methods_supported": methods,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": _takes_documents(),
        **(openid if name == "openid-configuration" else {}),
    }
