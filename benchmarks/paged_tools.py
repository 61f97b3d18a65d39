"""
How the paged tools of real catalogs page, and what they send. The table is model-labelled.

A shape follows the tool's output schema or description where that tells, and otherwise what the model knows
of the server or of the API behind it. None is a recording.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml


@dataclass
class Page:
    rows: list[Any]
    start: int
    size: int
    total: int
    cursor: Any

    @property
    def more(self) -> bool:
        return self.cursor is not None

    def if_more(self, **fields: Any) -> dict[str, Any]:
        return fields if self.more else {}


class Blocks(list):
    """One text block for each item."""


def _page_info(p: Page) -> dict[str, Any]:
    return {"hasNextPage": p.more, "startCursor": token(p.start), "endCursor": token(p.start + len(p.rows))}


def _csv(p: Page) -> str:
    last = p.rows[-1] if p.more else None
    lines = [f"{row['id']},{row['name']},{p.cursor if row is last else ''}" for row in p.rows]
    return "\n".join(["id,name,cursor", *lines])


def _markdown(p: Page) -> str:
    lines = [f"| {row['id']} | {row['name']} |" for row in p.rows]
    return "\n".join(["| id | name |", "|---|---|", *lines]) if lines else "No results found."


def _url(p: Page) -> str | None:
    return f"https://api.example/v1/list?cursor={p.cursor}" if p.more else None


SHAPES: dict[str, Callable[[Page], Any]] = {
    "array": lambda p: p.rows,
    "blocks": lambda p: Blocks(p.rows),
    "results": lambda p: {"results": p.rows, "instructions": "Fetch a result for more."},
    "counted": lambda p: {"actors": p.rows, "query": "x", "count": len(p.rows)},
    "search": lambda p: {"total_count": p.total, "incomplete_results": False} | _some(items=p.rows),
    "commit": lambda p: {"sha": "0a1b", "stats": {"total": 912}, "parents": [{}]} | _some(files=p.rows),
    "graphql": lambda p: {"issues": p.rows, "pageInfo": _page_info(p), "totalCount": p.total},
    "link": lambda p: {"items": p.rows, "pageInfo": {"hasNextPage": p.more} | p.if_more(nextCursor=p.cursor)},
    "airtable": lambda p: {"comments": p.rows, "offset": p.cursor},
    "dataset": lambda p: {"items": p.rows, "itemCount": len(p.rows), "totalItemCount": p.total},
    "memory": lambda p: {"results": p.rows, "page_size": p.size, "has_more": p.more},
    "hubspot": lambda p: (
        {"results": p.rows} | p.if_more(paging={"next": {"after": p.cursor, "link": _url(p)}})
    ),
    "jira": lambda p: {"total": p.total, "start_at": p.start, "max_results": p.size, "issues": p.rows},
    "jira_cloud": lambda p: {"total": -1, "issues": p.rows} | p.if_more(next_page_token=p.cursor),
    "desk": lambda p: {"start": p.start, "size": len(p.rows), "isLastPage": not p.more, "values": p.rows},
    "n8n": lambda p: {"items": p.rows, "total": p.total, "offset": p.start, "hasMore": p.more},
    "redis": lambda p: (
        {"cursor": p.cursor or 0, "keys": [row["id"] for row in p.rows]}
        | {"total_scanned": len(p.rows), "scan_complete": not p.more}
    ),
    "okta": lambda p: (
        {"items": p.rows, "total_fetched": len(p.rows), "has_more": p.more}
        | {"next_cursor": p.cursor, "fetch_all_used": False}
    ),
    "slack": lambda p: {"ok": True, "members": p.rows, "response_metadata": {"next_cursor": p.cursor or ""}},
    "airbnb": lambda p: (
        {"searchUrl": "https://stay.example/s", "searchResults": p.rows}
        | {
            "paginationInfo": {
                "pageCursors": [token(n) for n in range(0, p.total, 9)],
                "nextPageCursor": p.cursor,
            }
        }
    ),
    "firecrawl": lambda p: {"success": True, "data": p.rows},
    "check": lambda p: {"success": True, "data": {"id": "c1", "pages": p.rows}, "next": _url(p)},
    "nasa": lambda p: Blocks([f"Found {len(p.rows)} results.", {"collection": {"items": p.rows}}]),
    "columns": lambda p: (
        {"ids": [row["id"] for row in p.rows], "included": ["documents", "metadatas"]}
        | {"documents": [row["name"] for row in p.rows], "embeddings": None}
    ),
    "names": lambda p: Blocks([row["id"] for row in p.rows] or ["__NO_COLLECTIONS_FOUND__"]),
    "prose": lambda p: (
        "\n\n".join(f"Title: {row['name']}\nID: {row['id']}" for row in p.rows) or "No results."
    ),
    "next_url": lambda p: {"previous": None, "next": _url(p), "results": p.rows},
    "notion": lambda p: {"object": "list", "results": p.rows, "next_cursor": p.cursor, "has_more": p.more},
    "stripe": lambda p: {"object": "list", "data": p.rows, "has_more": p.more},
    "csv": _csv,
    "markdown": _markdown,
    "yaml": lambda p: yaml.safe_dump({"items": p.rows, "metadata": {"continue": p.cursor or ""}}),
    "python": lambda p: repr(p.rows),
}

# Catalog, tools, the argument that pages, what it holds, and the shape.
TRUTH = """
airbnb airbnb_search cursor token airbnb
airtable list_comments offset token airtable
apify search-actors offset offset counted
apify get-dataset-items offset offset dataset
apify search-apify-docs offset offset results
basic-memory build_context,search_notes page page1 memory
basic-memory recent_activity page page1 array
brave-search-legacy brave_web_search offset page0 prose
brave-search brave_web_search,brave_local_search,brave_video_search,brave_news_search offset page0 blocks
bright-data search_engine cursor page0 results
chroma chroma_list_collections offset offset names
chroma chroma_get_documents offset offset columns
desktop-commander get_more_search_results offset offset prose
firecrawl firecrawl_monitor_list,firecrawl_monitor_checks offset offset firecrawl
firecrawl firecrawl_monitor_check skip offset check
github find_duplicate,issue_dependency_read,issue_read,pull_request_read,list_branches page page1 array
github list_code_scanning_alerts,list_commits,list_gists,list_notifications,list_tags page page1 array
github list_pull_requests,list_releases,list_repository_collaborators page page1 array
github list_secret_scanning_alerts,list_starred_repositories page page1 array
github actions_list,search_code,search_commits,search_issues,search_orgs page page1 search
github search_pull_requests,search_repositories,search_users page page1 search
github get_commit page page1 commit
github get_discussion_comments,get_file_blame,list_discussions,list_issues after token graphql
github list_dependabot_alerts,projects_list after token link
hubspot hubspot-list-objects,hubspot-search-objects after token hubspot
hubspot hubspot-list-associations,hubspot-list-workflows after token hubspot
huggingface hub_repo_details offset offset markdown
mcp-atlassian jira_search page_token token jira_cloud
mcp-atlassian jira_get_project_issues,jira_get_board_issues,jira_get_sprint_issues start_at offset jira
mcp-atlassian jira_get_agile_boards,jira_get_sprints_from_board start_at offset array
mcp-atlassian jira_get_service_desk_queues,jira_get_queue_issues,jira_get_request_types start_at offset desk
n8n-mcp search_templates offset offset n8n
redis scan_keys cursor integer redis
registry-heurist-mesh-agent coingeckotokeninfoagent_get_tokens_by_category page page1 python
registry-nasa nasa/cmr,nasa/images,nasa/mars-rover page page1 nasa
registry-okta-mcp-server list_applications,list_brands,list_groups,list_group_users after token okta
registry-okta-mcp-server list_email_templates,list_email_customizations,list_group_apps after token okta
registry-okta-mcp-server list_policies,list_policy_rules,get_logs,list_users after token okta
registry-replicate list_models,list_collections,list_predictions cursor token next_url
searxng searxng_web_search pageno page1 prose
slack-legacy slack_list_channels,slack_get_users cursor token slack
terraform search_modules current_offset offset prose
"""
# Kinds that the catalogs lack. Their schemas are made up, so they are counted apart.
OTHERS = """
- notion start_cursor token notion
- stripe starting_after last_id stripe
- slack_csv cursor token csv
- kubernetes continue token yaml
- nested query.page page0 array
"""


def _some(**lists: list[Any]) -> dict[str, Any]:
    """Go's servers leave out an empty list."""
    return {name: rows for name, rows in lists.items() if rows}


def token(position: int) -> str:
    return base64.b64encode(f"at:{position}".encode()).decode()


def row(number: int) -> dict[str, Any]:
    return {"id": f"r{number:04}", "name": f"Row {number}", "labels": [{"name": "a"}, {"name": "b"}]}


def answer(kind: str, shape: str, given: Any, size: int, total: int) -> dict[str, Any]:
    """The result of ``tools/call`` for the value of the paging argument."""
    try:
        start = _start(kind, given, size)
    except (ValueError, TypeError):
        return {"isError": True, "content": [{"type": "text", "text": "Invalid cursor."}]}
    end = min(start + size, total)
    cursor = None if end == total else end * 7 if kind == "integer" else token(end)
    value = SHAPES[shape](Page([row(n) for n in range(start, end)], start, size, total, cursor))
    items = value if isinstance(value, Blocks) else [value]
    return {"content": [{"type": "text", "text": i if isinstance(i, str) else json.dumps(i)} for i in items]}


def _start(kind: str, given: Any, size: int) -> int:
    if not given:
        return 0
    if kind == "token":
        return int(base64.b64decode(given, validate=True).decode().partition("at:")[2])
    if kind == "last_id":
        return int(given.removeprefix("r")) + 1
    number = int(given)
    return {"offset": number, "integer": number // 7, "page0": number * size, "page1": (number - 1) * size}[
        kind
    ]
