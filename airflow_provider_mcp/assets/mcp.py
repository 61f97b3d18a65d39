"""The asset scheme ``mcp://<conn_id>/tools/<name>``. Airflow loads this wherever an asset is made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

from airflow.sdk import Asset

if TYPE_CHECKING:
    from openlineage.client.event_v2 import Dataset

_TOOLS = "/tools/"


def create_asset(*, conn_id: str, tool: str, extra: dict[str, Any] | None = None) -> Asset:
    """Return the asset that stands for a tool."""
    return Asset(uri=f"mcp://{quote(conn_id, safe='')}{_TOOLS}{quote(tool, safe='')}", extra=extra or {})


def sanitize_uri(uri: SplitResult) -> SplitResult:
    tool = uri.path.removeprefix(_TOOLS)
    if not uri.netloc or {"@", ":"} & set(uri.netloc) or uri.query or tool in ("", uri.path):
        # Without the URI, which may hold a credential.
        raise ValueError("An MCP asset's URI must be mcp://<conn_id>/tools/<name>, with no login or query.")
    return uri._replace(path=_TOOLS + quote(unquote(tool), safe=""))


def convert_asset_to_openlineage(asset: Asset, lineage_context: object) -> Dataset:
    uri = urlsplit(asset.uri)
    return tool_dataset(unquote(uri.netloc), unquote(uri.path.removeprefix(_TOOLS)))


def tool_dataset(conn_id: str, tool: str) -> Dataset:
    from openlineage.client.event_v2 import Dataset

    return Dataset(namespace=f"mcp://{conn_id}", name=f"tools/{tool}")
