"""
Values that only an API server of this Airflow can make or read.

Each purpose has its own key, so a code is no token. The keys come from the one that signs Airflow's tokens,
so whoever could forge a seal could already be any user.
"""

from __future__ import annotations

import base64
import hmac
import json
from functools import cache
from pathlib import Path
from typing import Any, Literal

from airflow.configuration import conf
from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives import ciphers, padding

from airflow_provider_mcp.web.sign_in.addresses import ISSUER, public_url

Purpose = Literal["client", "request", "consent", "code", "access", "refresh", "grant"]

ACCESS_SECONDS, CODE_SECONDS = 900, 120
# The others last as long as their grant, and a client's id for ever.
_SECONDS = {"request": 900, "consent": 900, "code": CODE_SECONDS, "access": ACCESS_SECONDS}


def seal(purpose: Purpose, **fields: Any) -> str:
    text = json.dumps(fields, separators=(",", ":"))
    return prefix_of(purpose) + _cipher(purpose).encrypt(text.encode()).decode().rstrip("=")


def seal_repeatably(purpose: Purpose, at: float, **fields: Any) -> str:
    """
    Give the same seal for the same arguments on every API server, so that it need not be stored.

    It is a Fernet token whose IV is a keyed hash of its text. The library takes only a random one.
    """
    text, key = json.dumps(fields, separators=(",", ":")), _key(purpose)
    iv, padder = digest(f"iv {purpose} {text}")[:16], padding.PKCS7(128).padder()
    aes = ciphers.Cipher(ciphers.algorithms.AES(key[16:]), ciphers.modes.CBC(iv)).encryptor()
    encrypted = aes.update(padder.update(text.encode()) + padder.finalize()) + aes.finalize()
    signed = b"\x80" + int(at).to_bytes(8, "big") + iv + encrypted
    token = base64.urlsafe_b64encode(signed + hmac.digest(key[:16], signed, "sha256"))
    return prefix_of(purpose) + token.decode().rstrip("=")


def unseal(purpose: Purpose, sealed: str) -> dict[str, Any] | None:
    """None stands for one that is forged, too old or of another purpose."""
    if not sealed.startswith(prefix_of(purpose)):
        return None
    body = sealed.removeprefix(prefix_of(purpose))
    try:
        text = _cipher(purpose).decrypt(body + "=" * (-len(body) % 4), _SECONDS.get(purpose))
    except (InvalidToken, ValueError):
        return None
    return dict(json.loads(text))


def prefix_of(purpose: Purpose) -> str:
    return f"mcp_{purpose}_"


def digest(label: str) -> bytes:
    return hmac.digest(_signing_key(), f"{public_url(ISSUER)} {label}".encode(), "sha256")


@cache  # The setting may run a command, or ask a secrets backend.
def _signing_key() -> bytes:
    path = conf.get("api_auth", "jwt_private_key_path", fallback="")
    key = (
        Path(path).read_bytes() if path else (conf.get("api_auth", "jwt_secret", fallback="") or "").encode()
    )
    if not key:
        raise ValueError("[api_auth] has neither a jwt_secret nor a jwt_private_key_path")
    return key


def _key(purpose: Purpose) -> bytes:
    return digest(f"key {purpose}")


def _cipher(purpose: Purpose) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_key(purpose)))
