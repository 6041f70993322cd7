"""Errors in the form that OTLP/HTTP requires: a `Status` message, encoded as the request was."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase

lazy from sessions.sources.otlp import wire

TRACES_PATH = "/v1/traces"
PROTOBUF, JSON = "application/x-protobuf", "application/json"


class OtlpErrorResponse(HttpResponse):
    def __init__(self, request_content_type: str | None, status: int, message: str) -> None:
        is_json = request_content_type != PROTOBUF
        super().__init__(wire.encode_failure(message, is_json), JSON if is_json else PROTOBUF, status)


def ensure_otlp_error(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """Replace an error response that has no `Status` body, such as a 405 or a 500."""
    if response.status_code < 400 or isinstance(response, OtlpErrorResponse):
        return response
    replacement = OtlpErrorResponse(request.content_type, response.status_code, response.reason_phrase)
    if "Allow" in response:
        replacement["Allow"] = response["Allow"]
    return replacement
