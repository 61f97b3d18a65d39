"""Ways to our pages in Airflow's UI."""

import os
from urllib.parse import quote

from playwright.sync_api import expect

expect.set_options(timeout=30_000)
# Neither the extra link, which opens a new window, nor a cell of the grid.
TAB = "a[href^='/'][href*='plugin/mcp-call']:has-text('MCP call')"


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def retype(field, keys):
    field.press("ControlOrMeta+a")
    field.press("Delete")
    field.press_sequentially(keys)


def task_tab(page, live, run, task):
    page.goto(f"{live.url}/dags/{run.dag_id}/runs/{quote(run.run_id)}/tasks/{task}")
    page.locator(TAB).first.click()
    return page.frame_locator("iframe")
