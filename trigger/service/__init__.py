"""The Faust worker that runs the search on every stream.

A photon message passes through `faust_adapter`, `worker`, `backlog`, `partition`, `stream` and `sequencer` to the
search. The `outbox` publishes the resulting `alert_records` after storing them in a `checkpoint`.
"""
