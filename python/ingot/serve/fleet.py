"""Keeps a number of servers running on a Ray cluster."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingot.serve.cargo import Cargo
from ingot.serve.keeper import Endpoint, Keeper
from ingot.serve.private_ray import ray


@dataclass
class Member:
    keeper: Any
    call: Any
    """Its start, and from then on a question about its load."""
    endpoint: Endpoint | None = None
    load: float = 0


class Fleet:
    def __init__(self, cargo: Cargo, share: dict[str, float], *start: object) -> None:
        """share: the resources of each server. start: the rest of Keeper.start's arguments."""
        self._cargo, self._start = ray.put(cargo), start
        self._keepers = ray.remote(scheduling_strategy="SPREAD", **share)(Keeper)
        self._members: list[Member] = []
        self._leaving: dict[Any, Any] = {}  # Keepers by their calls to stop.
        self._has_served, self._trusts_plans = False, cargo.is_trusted

    @property
    def endpoints(self) -> list[Endpoint]:
        return sorted(each.endpoint for each in self._members if each.endpoint)

    @property
    def load(self) -> float:
        """The requests that all its servers hold."""
        return sum(each.load for each in self._members)

    def tend(self, size: int) -> None:
        """Notes which servers have started or died, and starts or drains some to keep so many. It never waits."""
        for member in [each for each in self._members if _is_done(each.call)]:
            self._hear_from(member)
        self._members.sort(key=lambda each: each.endpoint is None)
        while len(self._members) > size:
            self._dismiss(self._members.pop())
        while len(self._members) < size:
            keeper = self._keepers.remote()
            self._members.append(Member(keeper, keeper.start.remote(self._cargo, *self._start)))
        self._leaving = {call: keeper for call, keeper in self._leaving.items() if not _is_done(call)}

    def reload(self, cargo: Cargo) -> None:
        if self._trusts_plans and not cargo.is_trusted:
            raise ValueError(
                "the servers run plans as they are, but a new engine is a stranger's. Start again to serve it"
            )
        self._trusts_plans |= cargo.is_trusted
        self._cargo = ray.put(cargo)
        for member in self._members:
            member.keeper.reload.remote(self._cargo)

    def drain(self) -> bool:
        """Stops every server, and returns whether all answered the requests that they had accepted."""
        while self._members:
            self._dismiss(self._members.pop())
        outcomes = []
        for call in self._leaving:
            with suppress(ray.exceptions.RayError):  # One that has died holds no request.
                outcomes.append(ray.get(call))
        return all(outcomes)

    def _hear_from(self, member: Member) -> None:
        try:
            answer = ray.get(member.call)
        except ray.exceptions.RayError as error:
            reason = getattr(error, "cause", None) or str(error).partition("\n")[0]
            if not self._has_served:
                raise RuntimeError(reason) from error
            print(f"Replacing a server: {reason}", flush=True)
            self._members.remove(member)
            ray.kill(member.keeper)
            return
        if member.endpoint is None:
            member.endpoint, self._has_served = answer, True
        else:
            member.load = answer
        member.call = member.keeper.load.remote()

    def _dismiss(self, member: Member) -> None:
        if member.endpoint is None:
            ray.kill(member.keeper)
        else:
            self._leaving[member.keeper.stop.remote()] = member.keeper


def _is_done(call: Any) -> bool:
    return bool(ray.wait([call], timeout=0)[0])
