"""The owner's part of the Share dialog: what is masked, and the strings to mask as well."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from sessions.models import MaskedString
from sessions.models.features import list_member_keys
from sessions.queries.reports.redaction import build_redaction_report
from sessions.queries.scope.redactors import list_masked_strings
from sessions.queries.scope.shared import SharedScope
from sessions.queries.sessions import lookup
from sessions.store import masked_strings
from sessions.store.edits import InvalidEditError
from sessions.web.auth.middleware import Request, allow_roles
from sessions.web.auth.viewer import OWNER_ROLES, build_preview_prefix
from sessions.web.pages.sharing import build_masked_values_url, get_share_subject

MAX_SCANNED_CHARACTERS = 3_000_000  # for one request; the dialog links to the next events


@allow_roles(OWNER_ROLES)
@require_http_methods(["GET", "POST"])
def show_masked_values(request: Request, ref: str) -> HttpResponse:
    session = lookup.find_session(request.viewer.scope, ref)
    error_message = ""
    if request.method == "POST":
        try:
            _change_masked_strings(request)
        except InvalidEditError as error:
            error_message = str(error)
    kind, subject = get_share_subject(session, request.GET.get("kind"))
    scope = (
        SharedScope(feature=session.feature, member_features=list_member_keys(session.feature))
        if kind == "feature"
        else SharedScope(session.pk)
    )
    report = build_redaction_report(
        scope.get_sessions(),
        scope.get_own_events(),
        start=_parse_index(request.GET.get("start", "")),
        max_characters=MAX_SCANNED_CHARACTERS,
    )
    context = {
        "url": build_masked_values_url(session, kind),
        "report": report,
        "masked_strings": list_masked_strings(),
        "error_message": error_message,
        "rejected_string": request.POST.get("mask", "") if error_message else "",
        "is_post": request.method == "POST",
        "preview_url": build_preview_prefix(kind, subject, "everything"),
    }
    return render(request, "masked_values.html", context)


def _change_masked_strings(request: Request) -> None:
    if "unmask" not in request.POST:
        masked_strings.add_masked_string(request.POST.get("mask", ""))
    elif masked_string := MaskedString.objects.filter(pk=_parse_index(request.POST["unmask"])).first():
        masked_strings.remove_masked_string(masked_string.text)


def _parse_index(parameter: str) -> int:
    return int(parameter) if parameter.isdecimal() and len(parameter) < 16 else 0
