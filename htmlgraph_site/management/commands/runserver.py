from typing import Any

from django.core.management.base import CommandError, CommandParser

from htmlgraph_site.management.commands import serve
from htmlgraph_site.serve_options import add_runserver_options


class Command(serve.Command):
    help = "The same as `serve`."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        add_runserver_options(parser)

    def run(self, **options: Any) -> None:
        if options["addrport"]:
            port = options["addrport"].rpartition(":")[2]  # the host is already in `settings.LISTEN_HOST`
            if not port.isdecimal():
                raise CommandError("Give a port, or a host and a port, as in 127.0.0.1:8000.")
            options["port"] = int(port)
        super().run(**options)
