"""The file that says which user each token stands for."""

import hashlib
import hmac
import logging
import re
import threading
import time
from pathlib import Path

from teletensor_protocol.credentials import TOKEN, TOKEN_RULE
from teletensor_protocol.errors import Error, InvalidArgument, StorageError

log = logging.getLogger("teletensor")

_COMMENT = re.compile(r"(^|\s)#.*")
_SETTLE_SECONDS = 0.2
"""A file that is saved in place is empty for a moment, and then holds only some of its lines."""


class Tokens:
    """Only digests are kept. Being of one length, they also compare in a time that tells nothing."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._reading = threading.Lock()
        self._stamp, self._users = self._settled_stamp(), _read(file)
        if not self._users:
            raise InvalidArgument(f"the tokens file {file} holds no line of the form user:token")

    @property
    def users(self) -> set[str]:
        return set(self._users.values())

    def user(self, token: str) -> str | None:
        given, found = _digest(token), None
        for digest, user in self._users.items():
            if hmac.compare_digest(digest, given):
                found = user
        return found

    def refresh(self, *, force: bool = False) -> None:
        """Read the file again if it has changed. If it is no longer sound, the tokens stay as they were."""
        if not force and self._current_stamp() == self._stamp:
            return
        with self._reading:
            if not force and self._current_stamp() == self._stamp:
                return
            stamp = self._settled_stamp()
            try:
                self._users = _read(self._file)
            except Error as error:
                log.error("keeping the earlier tokens: %s", error)
            else:
                log.info("read %d tokens from %s", len(self._users), self._file)
            self._stamp = stamp

    def _current_stamp(self) -> tuple[int, ...]:
        try:
            status = self._file.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _settled_stamp(self) -> tuple[int, ...]:
        stamp = self._current_stamp()
        for _ in range(10):
            time.sleep(_SETTLE_SECONDS)
            before, stamp = stamp, self._current_stamp()
            if stamp == before:
                break
        return stamp


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read(file: Path) -> dict[bytes, str]:
    """No message shows any part of a line, since any part may be a token."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StorageError(f"cannot read the tokens file {file}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidArgument(f"the tokens file {file} is not UTF-8 text; save it as that") from None
    if not text.strip():
        # Most likely a save that failed, which must not end everyone's sessions.
        raise InvalidArgument(f"the tokens file {file} is empty; one that is to admit nobody needs a comment line")
    users: dict[bytes, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        user, colon, token = (part.strip() for part in _COMMENT.sub("", line).partition(":"))
        if not (user or colon):
            continue
        if not (user and token and user.isprintable()):
            fault = "expected user:token"
        elif not TOKEN.fullmatch(token):
            fault = TOKEN_RULE
        elif {user[0], token[0]} & set("'\""):
            fault = "write the user and the token without quotes"
        elif users.setdefault(_digest(token), user) != user:
            fault = "an earlier line gives this token to another user"
        else:
            continue
        raise InvalidArgument(f"line {number} of the tokens file {file}: {fault}")
    return users
