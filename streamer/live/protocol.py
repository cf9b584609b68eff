"""The messages between consumer and viewer: a tagged JSON header, then the arrays that it points to."""

import dataclasses
import json
import time
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from acquisition.stream.wire import body
from streamer.live.state import Command, State

TAG = b"eigenbeat-view-1 "  # the number is the version
_COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="kind")])


class Update(BaseModel):
    """The parts of `state` that are named in `changed`; its other parts are only defaults."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    sent: float
    changed: list[str]
    state: State

    def applied_to(self, state: State) -> State:
        return dataclasses.replace(state, **{name: getattr(self.state, name) for name in self.changed})


def encode_command(command: Command) -> list[bytes]:
    return [TAG + command.model_dump_json().encode()]


def decode_command(parts: Sequence[memoryview]) -> Command:
    """Raise ValueError if the message is malformed."""
    (header,) = parts
    return _COMMAND.validate_json(body(header, TAG))


def encode_update(state: State, before: State | None) -> list[Any]:
    """Return the message that takes a viewer from `before` to `state`."""
    arrays: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(np.ascontiguousarray(value))
            return {"$part": len(arrays), "dtype": value.dtype.str, "shape": value.shape}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, BaseModel):
            return value.model_dump()
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}

    parts = {name: part for name, part in vars(state).items() if not before or part is not vars(before)[name]}
    header = json.dumps({"sent": time.time(), "changed": list(parts), "state": parts}, default=plain)
    return [TAG + header.encode(), *arrays]


def decode_update(parts: Sequence[memoryview]) -> Update:
    """Raise ValueError if the message is malformed."""

    def with_arrays(value: dict[str, Any]) -> Any:
        if "$part" not in value:
            return value
        return np.frombuffer(parts[value["$part"]], value["dtype"]).reshape(value["shape"])

    try:
        update = Update.model_validate(json.loads(body(parts[0], TAG), object_hook=with_arrays))
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("a malformed array or header") from error
    if not vars(update.state).keys() >= set(update.changed):
        raise ValueError("an unknown part")
    return update
