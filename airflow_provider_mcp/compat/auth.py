"""The API server's auth manager, and how each of them treats a user's token."""

import math
import time
from typing import Any

import jwt
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import (
    ConnectionDetails,
    DagAccessEntity,
    DagDetails,
    VariableDetails,
)
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.api_fastapi.core_api.security import GetUserDep, bearer_scheme, get_user, oauth2_scheme
from airflow.configuration import conf

__all__ = [
    "ConnectionDetails",
    "DagAccessEntity",
    "DagDetails",
    "GetUserDep",
    "VariableDetails",
    "get_auth_manager",
]

_FAB_AUTH_DB = 1


def token_for(user: Any, seconds: int) -> str:
    manager = get_auth_manager()
    # Keycloak's manager leaves its own tokens out of the other kind, which is for a cookie.
    return str(
        getattr(manager, "generate_api_jwt", manager.generate_jwt)(user, expiration_time_in_seconds=seconds)
    )


async def user_in(request: Any) -> Any:
    """What ``GetUserDep`` gives a route, for a middleware. It raises as that does."""
    return await get_user(request, await oauth2_scheme(request), await bearer_scheme(request))


async def user_of(token: str) -> Any:
    """Return None if the auth manager no longer knows the user, as they were."""
    try:
        user = await get_auth_manager().get_user_from_token(token)
    except jwt.InvalidTokenError:
        return None
    if not getattr(user, "is_active", True):  # Not every release of FAB asks.
        return None
    # This manager believes the role in a token.
    if isinstance(user, SimpleAuthManagerUser) and not conf.getboolean(
        "core", "simple_auth_manager_all_admins"
    ):
        entries = (entry.split(":") for entry in conf.getlist("core", "simple_auth_manager_users"))
        now = [(name, role.lower(), "".join(teams)) for name, role, *teams in entries]
        then = user.username, str(user.role).lower(), "|".join(getattr(user, "teams", None) or ())
        return user if then in now else None
    return user


def notices_lost_rights() -> bool:
    """Whether a right that is taken from a user is gone without a new login. A subclass may do otherwise."""
    manager = get_auth_manager()
    if (name := type(manager).__name__) == "FabAuthManager":
        # FAB reads LDAP or an identity provider only at a login. Its older releases do not keep their app.
        config = getattr(getattr(manager, "flask_app", None), "config", {})
        return bool(config.get("AUTH_TYPE") == _FAB_AUTH_DB)
    return name in ("SimpleAuthManager", "KeycloakAuthManager")


def renewed(user: Any) -> Any:
    """Let the auth manager renew what it holds for the user. None means that they must log in again."""
    try:
        return get_auth_manager().refresh_user(user=user) or user
    except Exception as error:  # Airflow 3.1.6 does not have the class.
        if type(error).__name__ != "AuthManagerRefreshTokenExpiredException":
            raise
    return None


def has_stale_inner_token(user: Any) -> bool:
    """Keycloak's manager takes such a user for one with no rights at all."""
    try:
        claims = jwt.decode(getattr(user, "access_token", ""), options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return False
    return bool(claims.get("exp", math.inf) < int(time.time()))
