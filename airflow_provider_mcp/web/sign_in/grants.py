"""
A grant is one person's consent to one client. It is all that is stored, and it is sealed.

Its code and its refresh tokens each name a ``generation``, and using one moves the grant on to the next. The
database lets one such move win. For a short grace, the refresh token that made the last move gets that move's
result again. Any other use shows that two parties hold the token, and ends the grant. Every function blocks.
"""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta

from airflow.configuration import conf
from sqlalchemy.exc import IntegrityError

from airflow_provider_mcp.compat import auth, database
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.provider_info import CONFIG_SECTION
from airflow_provider_mcp.state import client_sign_ins
from airflow_provider_mcp.web.sign_in.seals import CODE_SECONDS, seal, unseal

_SIGNED_IN = "mcp_signed_in"
_MAX_PER_USER = 50
_GRACE_SECONDS = 30
_DAYS, _DAYS_UNCHECKED = 30, 1


@dataclass(frozen=True, kw_only=True)
class Grant:
    id: str
    user_id: str
    user_name: str
    # The user as Airflow's auth manager knows them. It never leaves the API server.
    airflow_token: str = field(repr=False)
    client_name: str
    redirect_uri: str
    created_at: float
    renewed_at: float
    generation: int = 0

    @property
    def key(self) -> str:
        return client_sign_ins.name_of(self.id)

    @property
    def ends_at(self) -> float:
        return self.created_at + (max_age() if self.generation else CODE_SECONDS)


def max_age() -> int:
    if days := conf.get(CONFIG_SECTION, "oauth_grant_days"):
        return int(float(days) * 86400)
    return (_DAYS if auth.notices_lost_rights() else _DAYS_UNCHECKED) * 86400


def add(grant: Grant) -> None:
    """
    Store it, unless its id has been used: the tokens of a grant that has ended must not come back to life.

    It also clears away the grants that are too old, and the user's oldest beyond the limit.
    """
    if database.find_event(_SIGNED_IN, _extra(grant), datetime.now(UTC) - timedelta(days=1)):
        return
    own = [other for other in current() if other.user_id == grant.user_id and other.id != grant.id]
    for other in own[_MAX_PER_USER - 1 :]:
        end(other, "too many")
    client_sign_ins.delete([other.id for other in _stored() if other.ends_at <= time.time()])
    with suppress(IntegrityError):  # A request at the same moment has stored it.
        client_sign_ins.add(grant.id, _sealed(grant), grant.user_name)
        _audit(_SIGNED_IN, grant, grant.user_name)


def find(grant_id: str) -> Grant | None:
    return _read(grant_id)[0]


def current() -> list[Grant]:
    return [grant for grant in _stored() if grant.ends_at > time.time()]


def advance(grant_id: str, generation: int, airflow_token: str) -> Grant | None:
    grant, stored = _read(grant_id)
    if grant is None:
        return None
    if grant.generation == generation:
        moved = replace(grant, generation=generation + 1, airflow_token=airflow_token, renewed_at=time.time())
        if client_sign_ins.swap(grant.id, stored, _sealed(moved)):
            return moved
        if (grant := find(grant_id)) is None:
            return None
    is_refresh = generation > 0
    if is_refresh and grant.generation == generation + 1 and time.time() < grant.renewed_at + _GRACE_SECONDS:
        return grant
    end(grant, "a token was used twice")
    return None


def end(grant: Grant, reason: str, by: str | None = None) -> None:
    client_sign_ins.delete([grant.id])
    _audit("mcp_sign_in_ended", grant, by or grant.user_name, reason=reason)


def _read(grant_id: str) -> tuple[Grant | None, str]:
    stored = client_sign_ins.get(grant_id)
    grant = _opened(grant_id, stored)
    return grant if grant and grant.ends_at > time.time() else None, stored


def _stored() -> list[Grant]:
    found = filter(None, (_opened(*row) for row in client_sign_ins.by_id().items()))
    return sorted(found, key=lambda grant: -grant.created_at)


def _sealed(grant: Grant) -> str:
    return seal("grant", version=Format.GRANT.version, **asdict(grant))


def _opened(grant_id: str, stored: str) -> Grant | None:
    if (fields := unseal("grant", stored)) is None:
        return None
    Format.GRANT.check(fields.pop("version"))
    # Tasks can write Variables, and so could copy another user's grant over their own.
    return grant if (grant := Grant(**fields)).id == grant_id else None


def _audit(event: str, grant: Grant, owner: str, **more: str) -> None:
    database.add_event(event, None, None, owner=owner, extra=_extra(grant, **more))


def _extra(grant: Grant, **more: str) -> str:
    return json.dumps({"grant": grant.id, "user": grant.user_name, "client": grant.client_name, **more})
