from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "htmlgraph"  # Django's own sessions app has the obvious label
