"""Editing features, their notes and their links to sessions."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from sessions.core.feature_keys import format_path_segment
from sessions.models import Note
from sessions.queries.notes import build_feature_filter
from sessions.queries.reports import features
from sessions.queries.reports.feature_titles import load_feature_title
from sessions.queries.sessions import lookup
from sessions.store import edits
from sessions.web.auth.middleware import Request, allow_roles, render_error
from sessions.web.auth.viewer import ADMIN_ROLES, MEMBER_ROLES
from sessions.web.forms import FeatureForm, FeatureLinkForm, NoteForm


@allow_roles(MEMBER_ROLES)
@require_POST
def link_feature(request: Request, ref: str) -> HttpResponse:
    session = lookup.find_session(request.viewer.scope, ref)
    if not request.viewer.may_rename(session):
        return render_error(request, 403, "A member can link only their own sessions")
    edits.link_feature([session], FeatureLinkForm(request.POST).get_feature_key())
    return redirect(reverse("session", args=[session.address or session.uid], query={"tab": "details"}))


@allow_roles(MEMBER_ROLES)
@require_POST
def move_sessions(request: Request) -> HttpResponse:
    sessions = [lookup.find_session(request.viewer.scope, ref) for ref in request.POST.getlist("session")]
    form = FeatureLinkForm(request.POST)
    if not sessions or (form.get_feature_key() == "" and form.parse()["action"] != "unlink"):
        return render_error(request, 400, "Select at least one session, and name the feature to move it to")
    if not all(map(request.viewer.may_rename, sessions)):
        return render_error(request, 403, "A member can link only their own sessions")
    key = edits.link_feature(sessions, form.get_feature_key())
    return _redirect_to_feature(key) if key else redirect("features")


@allow_roles(ADMIN_ROLES)
@require_POST
def merge_features(request: Request) -> HttpResponse:
    """Only for admins, since a merge moves everyone's sessions."""
    scope, fields = request.viewer.scope, FeatureLinkForm(request.POST).parse()
    keys = request.POST.getlist("source")
    if not keys or not (fields["feature"] or fields["action"] == "unmerge"):
        return render_error(request, 400, "Select at least one feature, and name the feature to merge it into")
    sources = [features.find_feature(scope, key, follows_merges=False).key for key in keys]
    if fields["action"] == "unmerge":
        edits.unmerge_features(sources)
        return _redirect_to_feature(sources[0])
    return _redirect_to_feature(edits.merge_features(sources, fields["feature"]))


@allow_roles(MEMBER_ROLES)
@require_POST
def update_feature(request: Request, key: str) -> HttpResponse:
    feature = features.find_feature(request.viewer.scope, key)
    fields = FeatureForm(request.POST).parse()
    # The form contains the title as this viewer sees it, which may be redacted.
    is_title_unchanged = fields["title"] == load_feature_title(request.viewer.scope, feature)
    edits.update_feature(feature.key, None if is_title_unchanged else fields["title"], fields["status"])
    return _redirect_to_feature(feature.key)


@allow_roles(MEMBER_ROLES)
@require_POST
def edit_notes(request: Request, key: str) -> HttpResponse:
    viewer, feature = request.viewer, features.find_feature(request.viewer.scope, key)
    author = viewer.account.username if viewer.account else ""
    fields = NoteForm(request.POST).parse()
    if note_id := fields["remove"]:
        notes = Note.objects.filter(build_feature_filter(viewer.scope, feature.key))
        edits.delete_note(get_object_or_404(notes if viewer.may_manage else notes.filter(author=author), pk=note_id))
    else:
        edits.add_note(feature.key, author, fields["text"])
    return _redirect_to_feature(feature.key)


def _redirect_to_feature(key: str) -> HttpResponse:
    return redirect(reverse("feature", args=[format_path_segment(key)]))
