"""The work behind one request, which runs off the control thread."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segue.control.clocks import Flight
from segue.core.errors import LinkError, ObservationError, PolicyError
from segue.core.observation import conform, episode
from segue.core.policy import Observation, Policy, Prefix, Request, derive_seed, name_of
from segue.core.spec import Rows
from segue.core.stacked import Stacked
from segue.strategies import Strategy


@dataclass(frozen=True)
class Inference:
    """Asks the policy on behalf of one robot or, with `batch=(n,)`, of `n` episodes."""

    policy: Policy
    strategy: Strategy
    seeds: Sequence[int]
    batch: tuple[int, ...]

    def answer(
        self,
        observation: Observation,
        prefix: Prefix | None,
        running: NDArray[np.intp],
        flight: Flight,
    ) -> None:
        """Fill in `flight`. Of a batch, only the `running` episodes are asked for."""
        try:
            observation = conform(observation, self.policy.spec, self.batch)
        except ObservationError as error:
            flight.error = error
            return
        try:
            flight.chunk = self._predict(observation, prefix, running, flight)
            flight.timing = dict(getattr(self.policy, "timing", {}))
        except (LinkError, PolicyError) as error:
            flight.error = error
        except ConnectionError as error:
            flight.error = LinkError(f"{name_of(self.policy)!r} lost its connection: {error}")
        except (Exception, SystemExit) as error:  # noqa: BLE001 - control brakes, then raises
            flight.error = PolicyError(
                f"{name_of(self.policy)!r} raised {type(error).__name__}: {error}"
            )
            flight.error.__cause__ = error

    def _predict(
        self,
        observation: Observation,
        prefix: Prefix | None,
        running: NDArray[np.intp],
        flight: Flight,
    ) -> Rows:
        if not self.batch:
            seed = derive_seed(self.seeds[0], flight.id)
            return self.strategy.predict(
                self.policy, [Request(observation, flight.tick, seed, prefix)]
            )[0]
        requests = Stacked(
            episode(observation, running),
            flight.tick,
            [derive_seed(self.seeds[index], flight.id) for index in running.tolist()],
            prefix and dataclasses.replace(prefix, actions=prefix.actions[running]),
        )
        spec = self.policy.spec
        idle = np.clip(0.0, spec.actions.lower, spec.actions.upper)
        chunks = np.tile(idle, (spec.horizon, 1))[None].repeat(self.batch[0], axis=0)
        if requests:
            chunks[running] = self.strategy.predict(self.policy, requests)
        return chunks
