"""Typed questions to a model. Nothing imports this package until the user has turned the judge on."""
