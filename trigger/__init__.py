"""From photons to alerts: the search, its inputs and outputs, and the service that runs it."""
