"""Sign-ins that have begun in Airflow's UI. The browser may come back to another API server."""

from __future__ import annotations

import time
from dataclasses import dataclass

import msgspec

from airflow_provider_mcp.client.auth.sign_in import Pending
from airflow_provider_mcp.compat import database
from airflow_provider_mcp.formats import Format
from airflow_provider_mcp.state.store import PRIVATE, Owner, Stored, digest

KIND = "pending sign-in"
SECONDS = 600


@dataclass(frozen=True, repr=False)
class Begun:
    conn_id: str
    at: float
    pending: Pending


def add(user_id: str, conn_id: str, pending: Pending) -> None:
    begun = Begun(conn_id, time.time(), pending)
    owner = Owner(KIND, conn_id=conn_id, written_at=int(begun.at))
    _stored(user_id, pending.state, owner).set({PRIVATE: msgspec.json.encode(begun).decode()})


def take(user_id: str, state: str) -> Begun | None:
    """It is given once, to the user who began it, while it is young."""
    stored = _stored(user_id, state, Owner(KIND))
    if (fields := stored.get()) is None or not database.claim_variable(stored.name):
        return None
    try:
        begun = msgspec.json.decode(fields[PRIVATE], type=Begun)
    except (LookupError, TypeError, msgspec.DecodeError):
        raise stored.spoilt() from None
    return begun if time.time() < begun.at + SECONDS else None


def _stored(user_id: str, state: str, owner: Owner) -> Stored:
    name = f"mcp_pending_sign_in.{digest([user_id, state])}"
    return Stored(Format.PENDING_SIGN_IN, name, owner, "Sign in again.")
