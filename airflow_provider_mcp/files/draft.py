"""
A file that takes its name only when it is whole.

An object store has no rename: ``mv`` copies and deletes, and Azure's copy may still be running at the
delete. But an upload shows only once it is complete. So there the draft is a nameless file on the worker.
"""

from __future__ import annotations

import tempfile
from contextlib import suppress
from typing import IO

from airflow_provider_mcp.files.draft_folder import DraftFolder
from airflow_provider_mcp.hooks.running import fail_if_replaced

# What an object store's driver holds in memory before it uploads a part. S3 takes 10,000 parts.
_BLOCK_BYTES, _MOST_BLOCKS = 8 * 2**20, 9000


class Draft:
    def __init__(self, folder: DraftFolder, target: str, *, label: str = "rows") -> None:
        self._folder, self._fs, self._target = folder, folder.fs, target
        self._path = None if folder.is_object_store else f"{folder.claim()}/{folder.try_number}.{label}.part"
        self.file: IO[bytes] = self._fs.open(self._path, "wb") if self._path else tempfile.TemporaryFile()  # noqa: SIM115

    def commit(self) -> int:
        """Return the file's size."""
        size = self.file.tell()
        if self._path:
            self.file.close()
            fail_if_replaced()
            self._fs.mv(self._path, self._target)
            self._path = None
        else:
            self._upload(size)
        return size

    def close(self) -> None:
        with suppress(Exception):
            self.file.close()
        if self._path:
            with suppress(Exception):
                self._fs.rm_file(self._path)

    def _upload(self, size: int) -> None:
        self.file.seek(0)
        block = _BLOCK_BYTES * (1 + size // (_BLOCK_BYTES * _MOST_BLOCKS))
        remote = self._fs.open(self._target, "wb", block_size=block)
        try:
            remote.write(self.file.read(block))
            if started := getattr(remote, "mpu", None):
                self._folder.claim(upload=[remote.bucket, remote.key, started["UploadId"]])
            while data := self.file.read(block):
                remote.write(data)
            fail_if_replaced()
            remote.close()
        except BaseException:
            # close() commits what has been written, and __del__ calls it. Only gcsfs's discard() prevents
            # that, and only once a part has gone.
            remote.closed = True
            with suppress(Exception):
                remote.discard()
            raise
