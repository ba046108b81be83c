"""What Hadoop's Java process would know of the place where it was started."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress

import psutil

_LOCALES_THAT_PYTHON_SETS = ("C.UTF-8", "C.utf8", "UTF-8")


def _users_ctype() -> str | None:
    """In the C locale, Python sets LC_CTYPE as it starts (PEP 538).

    Passed on, that changes scripts' output: `grep` then drops lines that are not valid UTF-8.
    """
    ctype = os.environ.get("LC_CTYPE")
    if ctype in _LOCALES_THAT_PYTHON_SETS:
        with suppress(psutil.Error, OSError):
            at_start: dict[str, str] = psutil.Process().environ()
            return at_start.get("LC_CTYPE")
    return ctype


class Host:
    """Made in the driver, since a worker may have started with the locale already changed."""

    def __init__(self) -> None:
        self._ctype = _users_ctype()
        name = home = "?"  # Java's word for a user who has no account.
        with suppress(KeyError):
            account = pwd.getpwuid(os.getuid())
            name, home = account.pw_name, account.pw_dir
        self.system_properties = {
            "user.name": name,
            "user.home": home,
            "user.dir": os.getcwd(),
            "java.io.tmpdir": "/tmp",
            "os.name": os.uname().sysname.replace("Darwin", "Mac OS X"),
            "file.separator": "/",
            "path.separator": ":",
            "line.separator": "\n",
        }

    def environment(self) -> dict[str, str]:
        variables = {**os.environ, "LC_CTYPE": self._ctype}
        return {name: value for name, value in variables.items() if value is not None}
