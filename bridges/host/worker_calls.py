"""Declares the calls between Prime and a worker. Each end validates what it gets against the declaration."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from bridges.host import calling
from bridges.ocapn.vat import Behaviour, Ref
from zoolib.errors import ZooError
from zoolib.validation import first_fault

A = TypeVar("A")
R = TypeVar("R")
METHODS = b"methods"  # Where each end finds the other's. No secret: the pipe says who is asking.
READY = "ready"  # A method that every worker has.


class WorkerCall(Generic[A, R]):
    """A call in either direction, which takes an `A` and gives an `R`. Put the bounds of each field into its type."""

    def __init__(self, name: str, takes: Any, gives: Any) -> None:
        self.name, self._types = name, (takes, gives)

    async def call(self, other: Ref, arguments: A) -> R:
        """Make the call. A `ZooError` of the other end is raised here, and a worker's is untrusted text."""
        sent = self._takes.dump_python(arguments, mode="json")
        result: R = self._checked(self._gives, await calling.call(other, self.name, sent))
        return result

    def handler(self, serve: Callable[[A], Awaitable[R]]) -> dict[str, Behaviour]:
        async def answer(untrusted: object) -> object:
            result = await serve(self._checked(self._takes, calling.unpack(untrusted)))
            return self._gives.dump_python(result, mode="json")

        return {self.name: lambda untrusted: calling.answer(answer(untrusted))}

    @cached_property
    def _takes(self) -> TypeAdapter[A]:
        return TypeAdapter(self._types[0])

    @cached_property
    def _gives(self) -> TypeAdapter[R]:
        return TypeAdapter(self._types[1])

    def _checked(self, kind: TypeAdapter[R] | TypeAdapter[A], untrusted: object) -> Any:
        try:
            return kind.validate_python(untrusted)
        except ValidationError as error:
            raise ZooError(f"a malformed message: {first_fault(error, self.name)}") from None
