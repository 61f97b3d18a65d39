"""The routes under ``/mcp-provider/oauth``: the SDK's, and the page on which a person consents."""

import asyncio
import time
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode, urlsplit

import jinja2
from fastapi import FastAPI, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import cors_middleware, create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from pydantic import AnyHttpUrl
from starlette.routing import Route

from airflow_provider_mcp.compat.auth import token_for
from airflow_provider_mcp.exceptions import MCPConfigError
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.web.access import CurrentVisitor, Visitor
from airflow_provider_mcp.web.sign_in import documents, grants
from airflow_provider_mcp.web.sign_in.addresses import (
    ENDPOINT,
    ISSUER,
    is_endpoint,
    is_loopback,
    listed_uris,
    may_get_codes,
    public_url,
)
from airflow_provider_mcp.web.sign_in.provider import CONSENT, Provider
from airflow_provider_mcp.web.sign_in.seals import digest, seal, unseal

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MAX_BODY = 16_384
_PAGE = jinja2.Template(Path(__file__).with_name("consent.html").read_text(), autoescape=True)
_START_AGAIN = "This request is too old, or is not yours. Start again from your client."
_USED = "You have already allowed this request. If your client is not signed in, start again from there."


def create_app() -> FastAPI:
    try:
        digest("")
        listed_uris()
        if not public_url():
            raise ValueError("[api] base_url is not set.")
        routes = create_auth_routes(
            Provider(),
            AnyHttpUrl(public_url(ISSUER)),
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
    except ValueError as error:
        raise MCPConfigError(
            f"[{CONFIG_SECTION}] oauth needs a signing key, and an [api] base_url and redirect URIs "
            f"with https or on loopback: {error}"
        ) from None
    app = FastAPI(openapi_url=None, exception_handlers={401: _to_login, 403: _to_login})
    app.router.routes += [route for route in routes if route.path in ("/register", "/revoke")]
    methods = ["POST", "OPTIONS"]
    app.router.routes.append(Route("/token", cors_middleware(_token, methods), methods=methods))
    app.add_api_route("/authorize", _authorize)
    app.add_api_route("/consent", _ask)
    app.add_api_route("/consent", _answer, methods=["POST"])
    app.add_api_route("/keys", lambda: {"keys": []})
    app.add_middleware(RequestBodyLimitMiddleware, _MAX_BODY)
    return app


async def _authorize(request: Request) -> Response:
    client_id = request.query_params.get("client_id", "")
    try:
        document = await documents.read(client_id) if "://" in client_id else None
    except MCPConfigError as error:
        return _page(400, problem=f"The client's metadata document {error}")
    response = await AuthorizationHandler(Provider(document)).handle(request)
    location = response.headers.get("location")
    if location and not location.startswith(f"{public_url(CONSENT)}?"):  # An error, for the client.
        response.headers["location"] = construct_redirect_uri(location, iss=public_url(ISSUER))
    return response


async def _token(request: Request) -> Response:
    """The SDK reads ``resource``, but neither checks it nor passes it on."""
    if not all(is_endpoint(str(each)) for each in (await request.form()).getlist("resource") if each):
        cause = f"Tokens are for {public_url(ENDPOINT)} alone."
        return JSONResponse({"error": "invalid_target", "error_description": cause}, 400, _HEADERS)
    provider = Provider()
    response: Response = await TokenHandler(provider, ClientAuthenticator(provider)).handle(request)
    return response


async def _to_login(request: Request, error: HTTPException) -> Response:
    if request.method != "GET":
        return _page(401, problem="You are no longer logged in to Airflow. Start again from your client.")
    back = urlencode({"next": f"{public_url(CONSENT)}?{request.url.query}"})
    return RedirectResponse(f"{public_url('/api/v2/auth/login')}?{back}", headers=_HEADERS)


def _ask(visitor: CurrentVisitor, request: str = "") -> Response:
    if getattr(visitor.user, "is_anonymous", False):  # FAB's public role.
        raise HTTPException(401)
    if (asked := unseal("request", request)) is None:
        return _page(400, problem=_START_AGAIN)
    uri = asked["redirect_uri"]
    return _page(
        200,
        client=asked["name"],
        described_at=asked.get("described_at"),
        user=visitor.name,
        uri=uri,
        host=None if is_loopback(uri) else urlsplit(uri).hostname,
        days=f"{grants.max_age() / 86400:g}",
        # No other site can read this, and one that was made for another user is refused.
        consent=seal("consent", asked=asked, user_id=visitor.id),
    )


async def _answer(
    visitor: CurrentVisitor, consent: Annotated[str, Form()] = "", choice: Annotated[str, Form()] = ""
) -> Response:
    given, base = unseal("consent", consent), urlsplit(public_url())
    is_own_page = (
        visitor.request.headers.get("origin") == str(AnyHttpUrl(f"{base.scheme}://{base.netloc}"))[:-1]
    )
    if not (is_own_page and given and given["user_id"] == visitor.id):
        return _page(400, problem=_START_AGAIN)
    asked = given["asked"]
    if not may_get_codes(asked["redirect_uri"]):
        return _page(400, problem=_START_AGAIN)
    reply = {"error": "access_denied"}
    if choice == "allow":
        if (code := await asyncio.to_thread(_grant, visitor, asked, consent)) is None:
            return _page(400, problem=_USED)
        reply = {"code": code}
    uri = construct_redirect_uri(asked["redirect_uri"], **reply, state=asked["state"], iss=public_url(ISSUER))
    return RedirectResponse(uri, 303, _HEADERS)


def _grant(visitor: Visitor, asked: dict[str, Any], consent: str) -> str | None:
    grant = grants.Grant(
        # One page makes one grant, however often Allow is clicked.
        id=digest(f"grant {consent}")[:16].hex(),
        user_id=visitor.id,
        user_name=visitor.name,
        airflow_token=token_for(visitor.user, grants.max_age()),
        client_name=asked["name"],
        redirect_uri=asked["redirect_uri"],
        created_at=time.time(),
        renewed_at=time.time(),
    )
    grants.add(grant)
    # A second code for a grant that is in use would end it.
    if (stored := grants.find(grant.id)) is None or stored.generation:
        return None
    bound = {name: value for name, value in asked.items() if name not in ("name", "state", "described_at")}
    return seal("code", grant=grant.id, generation=0, **bound)


def _page(status: int, **fields: Any) -> Response:
    return HTMLResponse(_PAGE.render(fields), status, _HEADERS)
