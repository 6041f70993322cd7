"""OpenTelemetry traces. They arrive over HTTP, so this source has no files."""
