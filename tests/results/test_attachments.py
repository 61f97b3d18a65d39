from __future__ import annotations

import hashlib
import json

import pytest

from airflow_provider_mcp.exceptions import MCPOutputError
from airflow_provider_mcp.results.attachments import attachments
from airflow_provider_mcp.results.tool_result import ToolResult

DATA = b"\xfb\xff\xfe\x00"
ENCODED = "+//+AA=="
SHA256 = hashlib.sha256(DATA).hexdigest()


def found(*blocks):
    return attachments(ToolResult(None, "", None, list(blocks)))


@pytest.mark.parametrize("encoded", [ENCODED, "+//+\r\nAA==\n", "-__-AA", f"data:image/png;base64,{ENCODED}"])
def test_image_is_decoded_and_named_by_its_content(encoded):
    (image,) = found({"type": "image", "data": encoded, "mimeType": "Image/PNG; x=1"})
    assert (image.data, image.file_name) == (DATA, f"{SHA256}.png")


def test_server_does_not_choose_the_file_name():
    resource = {
        "uri": "file:///../up.sh",
        "name": "../up.sh",
        "mimeType": "x/../sh",
        "blob": ENCODED,
        "text": "",
    }
    (blob,) = found({"type": "resource", "resource": resource})
    assert blob.file_name == f"{SHA256}.bin"
    assert blob.describe() == {
        "type": "resource",
        "mime_type": "x/../sh",
        "size": 4,
        "sha256": SHA256,
        "source_uri": "file:///../up.sh",
        "name": "../up.sh",
    }


def test_link_has_a_uri_and_no_bytes():
    (link,) = found({"type": "resource_link", "uri": "demo://1", "name": "One"})
    assert link.data is None
    assert link.describe().items() >= {"uri": "demo://1", "name": "One", "size": None}.items()


def test_text_is_no_attachment():
    assert found({"type": "text", "text": "a"}, {"type": "resource", "resource": {"text": ""}}) == []


@pytest.mark.parametrize("block", [{"type": "hologram", "data": "!"}, {"type": "image"}, {"type": ["x"]}])
def test_unknown_block_is_kept_whole(block):
    (kept,) = found(block)
    assert json.loads(kept.data) == block
    assert kept.file_name.endswith(".json")


@pytest.mark.parametrize("encoded", ["not base64!", "A", "é"])
def test_bad_base64_names_the_block(encoded):
    with pytest.raises(MCPOutputError, match=r"block 2 of the result \(audio\) is not valid base64"):
        found({"type": "text", "text": ""}, {"type": "audio", "data": encoded})
