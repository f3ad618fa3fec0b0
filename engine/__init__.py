"""Engine, memory, streams, attributes and dispatch: what every primitive stands on."""
