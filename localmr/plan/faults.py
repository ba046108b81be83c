"""What `--fault` says."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

NODE = "node"
_SYNTAX = re.compile(
    r"(?P<action>(kill|hang)(?=:[mr])|corrupt(?=:m)|lose(?=:n)|slow(?=.*x$))"
    r":(?P<target>map|reduce|node):(?P<number>\d+)((?<=\d):(?P<factor>\d+(\.\d+)?)x)?"
    r"|chaos:(?P<seed>\d+)"
)


class Fault(NamedTuple):
    action: str
    target: str
    number: int
    factor: float = 1

    def __str__(self) -> str:
        slowdown = f":{self.factor:g}x" if self.action == "slow" else ""
        return ":".join(filter(None, [self.action, self.target, f"{self.number}{slowdown}"]))


def parse_faults(value: Any) -> tuple[Fault, ...]:
    """one like kill:map:2, hang:reduce:0, slow:node:1:5x, lose:node:0, corrupt:map:3, chaos:7"""
    faults = []
    for text in ",".join([value] if isinstance(value, str) else value).lower().split(","):
        if not text.strip():
            continue
        found = _SYNTAX.fullmatch(text.strip())
        if not found or bool(found["factor"]) != (found["action"] == "slow"):
            raise ValueError
        if found["seed"]:
            faults.append(Fault("chaos", "", int(found["seed"])))
        else:
            factor = max(1, float(found["factor"] or 1))
            faults.append(Fault(found["action"], found["target"], int(found["number"]), factor))
    return tuple(faults)
