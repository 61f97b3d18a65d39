"""An OAuth client and a person's browser, step by step."""

import base64
import hashlib
import html
import re
from urllib.parse import parse_qsl, urlsplit

import httpx

VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
CALLBACK = "http://127.0.0.1:9/callback"


def query_of(reply):
    return dict(parse_qsl(urlsplit(reply.headers["location"]).query))


def refusal(reply):
    return reply.status_code, reply.json()["error"]


class SignIn:
    """No redirect is followed, so nothing is ever sent to a redirect URI."""

    def __init__(self, airflow, user="admin", **metadata):
        self.url, self.issuer = airflow.url, f"{airflow.url}/mcp-provider/oauth"
        self.cookie = {"cookie": f"_token={airflow.token(user)}"}
        given = {"client_name": "Test", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        self.registration = httpx.post(f"{self.issuer}/register", json=given | metadata)
        self.client_id = self.registration.json().get("client_id")

    def authorize(self, **changes):
        query = {"client_id": self.client_id, "redirect_uri": CALLBACK, "response_type": "code", "state": "s"}
        query |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"} | changes
        return httpx.get(f"{self.issuer}/authorize", params={k: v for k, v in query.items() if v})

    def page(self, **changes):
        return httpx.get(self.authorize(**changes).headers["location"], headers=self.cookie)

    def answer(self, page, choice="allow", **headers):
        form = {"consent": html.unescape(re.search(r'name="consent" value="(.*?)"', page.text)[1])}
        headers = self.cookie | {"origin": "http://" + urlsplit(self.url).netloc} | headers
        return httpx.post(
            f"{self.issuer}/consent", data=form | {"choice": choice}, headers=headers, timeout=60
        )

    def code(self):
        return query_of(self.answer(self.page()))["code"]

    def exchange(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK} | changes
        return self._post("token", grant_type="authorization_code", **form)

    def tokens(self):
        return self.exchange(self.code()).raise_for_status().json()

    def refresh(self, tokens, **more):
        return self._post("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **more)

    def revoke(self, token):
        return self._post("revoke", token=token, client_secret="")  # mcp 2.2 wants the field.

    def call(self, token, tool=None, arguments=None, **headers):
        params = {"name": tool, "arguments": arguments or {}} if tool else {}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call" if tool else "tools/list", "params": params}
        headers |= {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
        return httpx.post(f"{self.url}/mcp-provider/mcp", json=body, headers=headers, timeout=60)

    def listed(self):
        return httpx.get(f"{self.url}/mcp-provider/ui/api/sign-ins", headers=self.cookie).json()["sign_ins"]

    def end(self, grant):
        httpx.delete(
            f"{self.url}/mcp-provider/ui/api/sign-ins/{grant['id']}", headers=self.cookie, timeout=60
        )

    def _post(self, route, **form):
        return httpx.post(f"{self.issuer}/{route}", data={"client_id": self.client_id} | form, timeout=60)
