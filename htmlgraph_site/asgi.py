"""The ASGI application. `server.py` runs it, and adds the request size limit."""

import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

lazy from sessions.web.consumers import LiveConsumer  # it imports models, so Django must be set up first

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "htmlgraph_site.settings")

application = ProtocolTypeRouter({"http": get_asgi_application(), "websocket": LiveConsumer.as_asgi()})
