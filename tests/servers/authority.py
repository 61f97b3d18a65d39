"""An OAuth authorization server on a real socket, which guards a scripted MCP server."""

import base64
import hashlib
import secrets
import threading
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from tests.servers.scripted import ScriptedServer

CLIENT, SECRET = "pipeline", "secret-of-the-client"


class Authority(ScriptedServer):
    """Refresh tokens are good for one use."""

    def __init__(self, guarded):
        super().__init__()
        self.guarded = guarded
        self.metadata = {
            "issuer": self.origin,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
            **{
                f"{name}_endpoint": f"{self.origin}/{name}"
                for name in ("authorization", "token", "registration")
            },
        }
        self.forms, self.issued = [], []
        self.access, self.refresh, self.codes = {}, set(), {}
        self.lifetime, self.needed_scope, self.public_key = 3600, None, None
        self.before_token = lambda: None
        self._issuing = threading.Lock()
        self.gate, guarded.gate = self._route, self._guard

    def _guard(self, request):
        if request.path.startswith("/.well-known/oauth-protected-resource"):
            request.reply(200, {"resource": self.guarded.url, "authorization_servers": [self.origin]})
            return True
        scope = self.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if scope is None:
            where = f"{self.guarded.origin}/.well-known/oauth-protected-resource/mcp"
            request.reply(401, www_authenticate=f'Bearer resource_metadata="{where}", scope="read"')
        elif request.method == "tools/call" and self.needed_scope and self.needed_scope not in scope.split():
            request.reply(
                403, www_authenticate=f'Bearer error="insufficient_scope", scope="{self.needed_scope}"'
            )
        else:
            return False
        return True

    def _route(self, request):
        url = urlsplit(request.path)
        if url.path == "/.well-known/oauth-authorization-server":
            request.reply(200, self.metadata)
        elif url.path == "/registration":
            request.reply(201, {"client_id": "registered"})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.codes[code := secrets.token_hex(8)] = query
            request.reply(
                302, location=f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"
            )
        elif url.path == "/token":
            self.forms.append(form := dict(parse_qsl(request.body.decode())))
            self.before_token()
            with self._issuing:
                request.reply(*self._token(request, form))
        else:
            request.reply(404)
        return True

    def _token(self, request, form):
        scope = form.get("scope", "read")
        if form["grant_type"] == "client_credentials":
            if not self._knows_client(request, form):
                return 401, {"error": "invalid_client", "error_description": request.headers["authorization"]}
        elif form["grant_type"] == "authorization_code":
            asked = self.codes.pop(form["code"])
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            assert asked["code_challenge"] == digest.decode().rstrip("=")
            scope = asked["scope"]
        elif form["refresh_token"] in self.refresh:
            self.refresh.remove(form["refresh_token"])
        else:
            return 400, {"error": "invalid_grant"}
        tokens = {"access_token": f"access-{secrets.token_hex(8)}"}
        self.access[tokens["access_token"]] = scope
        if form["grant_type"] != "client_credentials":
            tokens["refresh_token"] = f"refresh-{secrets.token_hex(8)}"
            self.refresh.add(tokens["refresh_token"])
        self.issued += tokens.values()
        return 200, tokens | {"token_type": "Bearer", "expires_in": self.lifetime}

    def _knows_client(self, request, form):
        if assertion := form.get("client_assertion"):
            return jwt.decode(assertion, self.public_key, ["ES256"], audience=self.origin)["sub"] == CLIENT
        return (
            request.headers["authorization"]
            == f"Basic {base64.b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        )
