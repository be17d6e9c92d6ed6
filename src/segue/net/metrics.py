"""What `/metrics` shows."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        requests = Counter("segue_requests", "Requests by outcome", ["outcome"], registry=registry)
        self.ok, self.busy, self.refused, self.failed = (
            requests.labels(outcome) for outcome in ("ok", "busy", "refused", "failed")
        )
        self.connections = Gauge("segue_connections", "Connected robots", registry=registry)
        self.waiting = Gauge("segue_queue_depth", "Requests that are waiting", registry=registry)
        self.queue = Histogram(
            "segue_queue_seconds", "A request's wait", buckets=_SECONDS, registry=registry
        )
        self.inference = Histogram(
            "segue_inference_seconds", "One call of the policy", buckets=_SECONDS, registry=registry
        )
        self.batch = Histogram(
            "segue_batch_size", "Requests per call", buckets=(1, 2, 4, 8, 16, 32), registry=registry
        )

    def page(self) -> str:
        return generate_latest(self._registry).decode()
