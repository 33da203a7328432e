"""The export to an OpenTelemetry collector: journal records as spans, sent from a durable cursor."""
