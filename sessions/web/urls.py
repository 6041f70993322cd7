from django.urls import include, path

from sessions.web.api import allocation, otlp, push, sessions
from sessions.web.pages import (
    accounts,
    commits,
    conversation,
    features,
    images,
    masking,
    orchestration,
    reports,
    settings,
    sharing,
)

handler500 = "sessions.web.pages.errors.show_server_error"

# The name, the page's route, the JSON endpoint's route under `api/`, and the view of both.
report_routes = [
    ("features", "features/", "features/", reports.show_features),
    # A key can contain slashes, so the longer routes come first.
    ("feature-brief", "features/<path:key>/brief/", "features/<path:key>/brief/", reports.show_feature_brief),
    ("feature", "features/<path:key>/", "features/<path:key>/", reports.show_feature),
    ("digest", "digest/", "digest/", reports.show_digest),
    ("session-brief", "s/<str:ref>/brief/", "sessions/<str:ref>/brief/", reports.show_session_brief),
    ("waterfall", "s/<str:ref>/waterfall/", "sessions/<str:ref>/waterfall/", reports.show_waterfall),
    ("delegations", "s/<str:ref>/delegations/", "sessions/<str:ref>/delegations/", reports.show_delegations),
    ("comparison", "s/<str:ref>/compare/", "sessions/<str:ref>/compare/", reports.show_comparison),
    ("find", "s/<str:ref>/find/", "sessions/<str:ref>/find/", conversation.show_matches),
    ("changes", "s/<str:ref>/changes/", "sessions/<str:ref>/changes/", commits.show_changes),
    ("commit", "commits/<str:sha>/", "commits/<str:sha>/", commits.show_commit),
    ("pull-request", "pull-requests/<int:number>/", "pull-requests/<int:number>/", commits.show_pull_request),
    ("costs", "costs/", "costs/", reports.show_costs),
    ("concurrency", "costs/concurrency/", "costs/concurrency/", reports.show_concurrency),
    ("files", "files/", "files/", reports.show_files),
    ("search", "search/", "search/", reports.show_search),
    ("health", "health/", "health/", reports.show_health),
]

# The same views serve the dashboard, a share link and a link's preview. Only the viewer's scope differs.
read_routes = [
    path("", orchestration.show_orchestration, name="home"),
    path("s/<str:ref>/", orchestration.show_orchestration, name="session"),
    path("s/<str:ref>/conversation/", conversation.show_conversation, name="conversation"),
    path("s/<str:ref>/conversation/markdown/", conversation.show_markdown_log, name="conversation-markdown"),
    path("s/<str:ref>/events/<str:event_id>/", orchestration.show_event_body, name="event-body"),
    path("s/<str:ref>/events/<str:event_id>/text/", orchestration.show_event_text, name="event-text"),
    *(path(page_route, view, name=name) for name, page_route, _, view in report_routes),
    *(path(f"api/{api_route}", view, name=f"api-{name}") for name, _, api_route, view in report_routes),
    path("costs/csv/", reports.download_costs_csv, name="costs-csv"),
    path("go/", orchestration.jump_to_session, name="jump"),
    path("live/", orchestration.check_live_access, name="live"),
    path("api/sessions/", sessions.list_sessions, name="api-sessions"),
    path("api/sessions/<str:ref>/", sessions.get_session, name="api-session"),
    path("api/sessions/<str:ref>/tree/", sessions.get_session_tree, name="api-session-tree"),
    path("api/sessions/<str:ref>/events/", sessions.list_events, name="api-events"),
    path("api/sessions/<str:ref>/context/", sessions.get_session_context, name="api-session-context"),
    path("api/sessions/<str:ref>/conversation/", conversation.get_conversation, name="api-conversation"),
    path("api/sessions/<str:ref>/turns/", conversation.list_turns, name="api-turns"),
    path("api/notes/", sessions.list_notes, name="api-notes"),
]

urlpatterns = [
    path("features/<path:key>/change/", features.update_feature, name="update-feature"),
    path("features/<path:key>/notes/", features.edit_notes, name="edit-notes"),
    *read_routes,
    path("share/<str:secret>/", include((read_routes, "share"))),
    path("preview/<str:level>/<str:kind>/<str:subject>/", include((read_routes, "preview"))),
    path("s/<str:ref>/events/<str:event_id>/image/", images.show_image, name="event-image"),
    path("files/blame/", commits.show_blame, name="blame"),
    path("s/<str:ref>/rename/", orchestration.rename_session, name="rename-session"),
    path("s/<str:ref>/dismiss/", conversation.dismiss_attention, name="dismiss-attention"),
    path("s/<str:ref>/feature/", features.link_feature, name="link-feature"),
    path("merge-features/", features.merge_features, name="merge-features"),
    path("move-sessions/", features.move_sessions, name="move-sessions"),
    path("s/<str:ref>/share/", sharing.share_session, name="share-session"),
    path("s/<str:ref>/share/masked/", masking.show_masked_values, name="masked-values"),
    path("s/<str:ref>/export/", sharing.download_export, name="export"),
    path("demo/", orchestration.start_demo, name="start-demo"),
    path("sign-in/", accounts.sign_in, name="sign-in"),
    path("sign-out/", accounts.sign_out, name="sign-out"),
    path("invite/<str:invite>/", accounts.accept_invite, name="accept-invite"),
    path("settings/", settings.show_settings, name="settings"),
    path("settings/tokens/", settings.create_token, name="create-token"),
    path("settings/revoke/<int:token_id>/", settings.revoke_token, name="revoke-token"),
    path("settings/invites/", settings.create_invite, name="create-invite"),
    path("settings/people/<int:account_id>/", settings.change_role, name="change-role"),
    path("settings/password/", settings.change_password, name="change-password"),
    path("api/push/<uuid:namespace>/", push.handle_push, name="api-push"),
    path("api/openapi.json", sessions.get_openapi_document, name="api-openapi"),
    path("v1/traces", otlp.receive_traces, name="otlp-traces"),
    path("health", allocation.check_health, name="health-check"),
    path("v1/namespaces/<str:namespace>/elements", allocation.register_element, name="register-element"),
    path("v1/namespaces/<str:namespace>/elements/resolve", allocation.resolve_element, name="resolve-element"),
]
